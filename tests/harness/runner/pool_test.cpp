#include "harness/runner/pool.h"
#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>
#include <memory>
#include <thread>
#include <vector>
#include "harness/report/words/failures.h"
#include "harness/runner/wire.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Workers echo a job's number, after doing to it what the test says.
class PoolTest : public testing::Test {
 protected:
  Pool pool_that(const std::function<void(int)>& act) {
    return {plan, settings, [act, visits = visits](const Packed& request) {
              ++*visits;
              act(unpack<int>(request));
              return Reply{.answer = request};
            }};
  }

  static Job job(int number) { return {.kind = Job::Kind::batch, .request = pack(number)}; }

  Plan plan = plan_of("clip/local");
  Settings settings{.jobs = 3, .timeout = Seconds(1)};
  std::shared_ptr<std::atomic<int>> visits = make_process_shared<std::atomic<int>>();
};

TEST_F(PoolTest, RepliesComeInTheOrderOfTheirJobs) {
  Pool pool = pool_that([](int number) {
    std::this_thread::sleep_for(std::chrono::milliseconds(number % 3 == 0 ? 20 : 0));
  });
  int sent = 0;
  std::vector<int> answers;
  pool.run_in_order([&] { return sent < 7 ? std::optional(job(sent++)) : std::nullopt; },
                    [&](const Job&, const Reply& reply) {
                      answers.push_back(unpack<int>(reply.answer));
                      return true;
                    });
  EXPECT_THAT(answers, ElementsAre(0, 1, 2, 3, 4, 5, 6));
}

TEST_F(PoolTest, ADeathThatDoesNotRecurIsOnlyAWarning) {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    *visits = 0;
    const Reply reply = pool_that([&](int) {
                          if (*visits == 1) std::raise(signal);
                        }).run(job(5));
    EXPECT_FALSE(reply.outcome.failure);
    EXPECT_EQ(unpack<int>(reply.answer), 5);
    EXPECT_THAT(reply.outcome.warnings,
                ElementsAre(AllOf(HasSubstr(signal == SIGKILL ? "SIGKILL" : "still running"),
                                  HasSubstr("MB in use"))));
  }
}

TEST_F(PoolTest, ADeathThatRecursIsTheAnswer) {
  const Reply reply = pool_that([](int) { std::abort(); }).run(job(0));
  ASSERT_TRUE(reply.outcome.failure && reply.outcome.failure->is<Crashed>());
  EXPECT_EQ(reply.outcome.failure->as<Crashed>()->signal, SIGABRT);
  EXPECT_EQ(*visits, 2);
}

TEST_F(PoolTest, ACrashAlsoRecursOnAnotherCaseButAKillFromOutsideDoesNot) {
  for (const int signal : {SIGSEGV, SIGKILL}) {
    *visits = 0;
    Pool pool = pool_that([&](int) {
      if (*visits % 2 == 1) std::raise(signal);
    });
    EXPECT_FALSE(pool.run(job(0)).outcome.failure);
    EXPECT_EQ(pool.run(job(1)).outcome.failure.has_value(), signal == SIGSEGV);
  }
}

TEST(Wire, AFailureKeepsItsEvidence) {
  const CallSummary call{.operation = Operation::send,
                         .buffer = BufferSummary{{2}, "float32"},
                         .peer = 1,
                         .origin = {.place = {"a/loss.py", 12}}};
  for (const Evidence& evidence : std::vector<Evidence>{
           NeverJoined(), Raised{.rank = 1, .type = "KeyError", .message = "\xff"},
           ChangedBeforeWait{.call = call}, LostRank{.rank = 0}, RunsDiffer{.in_completing = true},
           Mismatch{.key = {.kind = Kind::gradient, .name = "x"}, .error = HUGE_VAL}}) {
    const Failure sent{.evidence = evidence, .trace = {{.calls = {{1, call, true}}}}};
    const Reply reply = unpack<Reply>(pack(Reply{.outcome = {.failure = sent}}));
    EXPECT_EQ(describe(*reply.outcome.failure), describe(sent));
    EXPECT_EQ(detail_of(*reply.outcome.failure), detail_of(sent));
  }
}

}  // namespace

}  // namespace rankcheck
