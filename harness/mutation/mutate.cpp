#include "harness/mutation/mutate.h"

#include <fmt/format.h>
#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <vector>
#include "harness/base/text.h"
#include "harness/mutation/fixed_test.h"
#include "harness/mutation/mutant_tester.h"
#include "harness/mutation/requests.h"
#include "harness/record/serial.h"
#include "harness/report/verdict.h"
#include "harness/report/words/failures.h"
#include "harness/runner/check.h"
#include "harness/runner/ledger.h"
#include "harness/runner/pool.h"
#include "harness/search/cover.h"
#include "harness/search/generator.h"
#include "harness/store/case_file.h"

namespace rankcheck {

namespace {

class Mutation {
 public:
  Mutation(const Plan& plan, const Settings& settings, bool fixed_test, const Progress& progress,
           MutationResult& result)
      : settings_(settings),
        progress_(progress),
        result_(result),
        pool_(plan, settings, [&plan, &settings, fixed_test](const Packed& request) {
          return serve_request(plan, settings, fixed_test, unpack<MutantRequest>(request));
        }) {}

  void survey(const std::string& only) {
    progress_("finding the sites", 0);
    const auto answer = answer_of<SurveyResult>(
        pool_.run({.kind = Job::Kind::batch, .request = pack(MutantRequest())}));
    int index = 0;
    for (const Mutant& mutant : answer.mutants) {
      if (glob_matches(only, mutant.id) && settings_.shard.has(index++)) mutants_.push_back(mutant);
    }
    result_.fixed_test_holds = answer.fixed_test_holds;
  }

  // In waves that double, each of which first tries the killers of those before it. So the result
  // is the same for any number of workers.
  void test_all() {
    for (std::size_t first = 0; first < mutants_.size(); first = (2 * first) + 1) {
      std::vector<std::size_t> wave(std::min(first + 1, mutants_.size() - first));
      std::iota(wave.begin(), wave.end(), first);
      ask_about(wave, TryCheck{killers_by_success()},
                [&](const MutantRequest&, const Reply& reply) {
                  outcomes_.push_back(answer_of<MutantOutcome>(reply));
                  progress_("", share(outcomes_.size(), mutants_.size()));
                });
    }
  }

  // Takes the undecided mutants through the rest of the wider sample.
  void decide_the_rest() {
    std::vector<std::size_t> undecided;
    for (std::size_t i = 0; i < outcomes_.size(); ++i) {
      if (outcomes_[i].undecided) undecided.push_back(i);
    }
    const std::optional<std::vector<Screening>> screenings = screen_all(undecided);
    if (!screenings) return;
    std::size_t asked = 0;
    std::size_t answered = 0;
    const auto next = [&]() -> std::optional<MutantRequest> {
      if (asked == undecided.size()) return std::nullopt;
      const std::size_t turn = asked++;
      return MutantRequest{.task = TryWider{(*screenings)[turn].differing},
                           .index = undecided[turn]};
    };
    ask(next, [&](const MutantRequest& request, const Reply& reply) {
      const Screening& screening = (*screenings)[answered++];
      MutantOutcome& outcome = outcomes_[request.index];
      auto later = answer_of<MutantOutcome>(reply);
      // A survivor has needed the cases up to the one that told it from the subject.
      const int needed = later.undecided ? wide_cases(settings_)
                                         : screening.differing.at(later.result.cases - 1) + 1;
      later.result.cases = needed - kWideCasesJudgedAtOnce;
      if (later.undecided) later.result.cases_changed += screening.alike;
      add_later(outcome, std::move(later));
      if (outcome.undecided) conclude(outcome);
    });
  }

  // A mutant of the whole subject has no line.
  void locate_the_killed() {
    std::vector<std::size_t> killed;
    for (std::size_t i = 0; i < outcomes_.size(); ++i) {
      if (outcomes_[i].killer >= 0 && !mutants_[i].op.empty()) killed.push_back(i);
    }
    auto next = killed.begin();
    ask(
        [&]() -> std::optional<MutantRequest> {
          if (next == killed.end()) return std::nullopt;
          const std::size_t index = *next++;
          return MutantRequest{.task = FindPlace{outcomes_[index].killer}, .index = index};
        },
        [&](const MutantRequest& request, const Reply& reply) {
          outcomes_[request.index].result.place_rank = answer_of<int>(reply);
          progress_("locating", share(request.index, outcomes_.size()));
        });
  }

  void publish() {
    for (const MutantOutcome& outcome : outcomes_) {
      if (!outcome.undecided) result_.mutants.push_back(outcome.result);
    }
    result_.untried = static_cast<int>(mutants_.size() - result_.mutants.size());
  }

  // Covers the mutants that were hardest to kill, tries that cover on the rest, and adds those that
  // it misses to the hard ones.
  std::vector<int> fewest_killers() {
    progress_("choosing the fewest killers", 1);
    const std::vector<int> killers = killers_by_success();
    std::vector<std::size_t> hard;
    hard.reserve(killers.size());
    for (const int killer : killers) {
      hard.push_back(std::ranges::find(outcomes_, killer, &MutantOutcome::killer) -
                     outcomes_.begin());
    }
    std::vector<std::vector<int>> known;
    known.reserve(outcomes_.size());
    for (const MutantOutcome& outcome : outcomes_) known.push_back({outcome.killer});
    const auto learn = [&](const MutantRequest& request, const Reply& reply) {
      std::ranges::copy(answer_of<std::vector<int>>(reply),
                        std::back_inserter(known[request.index]));
    };
    Demands demands;
    std::vector<int> cover;
    while (!hard.empty()) {
      ask_about(hard, FindKillers{.cases = killers, .all = true}, learn);
      for (const std::size_t mutant : hard) demands.push_back(known[mutant]);
      cover = smallest_cover(demands);
      ask_about(missed_by(cover, known), FindKillers{.cases = cover}, learn);
      hard = missed_by(cover, known);
    }
    return cover;
  }

 private:
  using Take = std::function<void(const MutantRequest&, const Reply&)>;

  template <typename Answer>
  static Answer answer_of(const Reply& reply) {
    rethrow_problem(reply);
    if (reply.answer.bytes.empty()) {
      throw UsageError("it cannot be mutated, since it fails outside the chosen ranges. " +
                       describe(*reply.outcome.failure));
    }
    return unpack<Answer>(reply.answer);
  }

  static double share(std::size_t part, std::size_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  }

  void ask(const std::function<std::optional<MutantRequest>()>& next_request, const Take& take) {
    const auto next = [&]() -> std::optional<Job> {
      if (settings_.time && Heartbeat::Clock::now() - started_ > *settings_.time)
        return std::nullopt;
      std::optional<MutantRequest> request = next_request();
      if (!request) return std::nullopt;
      request->mutant = mutants_[request->index];
      return Job{.kind = Job::Kind::batch, .may_die = true, .request = pack(*request)};
    };
    pool_.run_in_order(next, [&](const Job& job, const Reply& reply) {
      take(unpack<MutantRequest>(job.request), reply);
      return true;
    });
  }

  // Empty if the time has run out.
  std::optional<std::vector<Screening>> screen_all(const std::vector<std::size_t>& indices) {
    constexpr int kCasesInRequest = 10;
    std::vector<Mutant> mutants;
    mutants.reserve(indices.size());
    for (const std::size_t index : indices) mutants.push_back(mutants_[index]);
    const int end = wide_cases(settings_);
    int asked = mutants.empty() ? end : kWideCasesJudgedAtOnce;
    const auto next = [&]() -> std::optional<MutantRequest> {
      if (asked == end) return std::nullopt;
      std::vector<int> cases(std::min(kCasesInRequest, end - asked));
      for (int& index : cases) index = asked++;
      return MutantRequest{.task = Screen{.mutants = mutants, .cases = std::move(cases)}};
    };
    std::vector<Screening> totals(mutants.size());
    ask(next, [&](const MutantRequest& request, const Reply& reply) {
      const std::vector<int>& cases = std::get<Screen>(request.task).cases;
      // Any of the mutants may have been the end of the worker.
      const auto screenings = reply.death || reply.problem
                                  ? std::vector(mutants.size(), Screening{.differing = cases})
                                  : answer_of<std::vector<Screening>>(reply);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        totals[i].alike += screenings[i].alike;
        std::ranges::copy(screenings[i].differing, std::back_inserter(totals[i].differing));
      }
      progress_("trying the wider sample", share(cases.back(), end));
    });
    return asked == end ? std::optional(totals) : std::nullopt;
  }

  void ask_about(const std::vector<std::size_t>& mutants, const MutantRequest::Task& task,
                 const Take& take) {
    auto asked = mutants.begin();
    ask(
        [&]() -> std::optional<MutantRequest> {
          if (asked == mutants.end()) return std::nullopt;
          return MutantRequest{.task = task, .index = *asked++};
        },
        take);
  }

  [[nodiscard]] std::vector<int> killers_by_success() const {
    std::map<int, int> kills;
    for (const MutantOutcome& outcome : outcomes_) ++kills[outcome.killer];
    kills.erase(-1);
    std::vector<int> killers;
    killers.reserve(kills.size());
    for (const auto& [killer, count] : kills) killers.push_back(killer);
    std::ranges::stable_sort(killers, std::greater(), [&](int killer) { return kills[killer]; });
    return killers;
  }

  [[nodiscard]] std::vector<std::size_t> missed_by(
      const std::vector<int>& cover, const std::vector<std::vector<int>>& known) const {
    std::vector<std::size_t> missed;
    for (std::size_t mutant = 0; mutant < known.size(); ++mutant) {
      if (outcomes_[mutant].killer >= 0 &&
          std::ranges::find_first_of(known[mutant], cover) == known[mutant].end())
        missed.push_back(mutant);
    }
    return missed;
  }

  const Settings& settings_;
  const Progress& progress_;
  MutationResult& result_;
  Pool pool_;
  Heartbeat::Clock::time_point started_ = Heartbeat::Clock::now();
  std::vector<Mutant> mutants_;
  std::vector<MutantOutcome> outcomes_;
};

}  // namespace

SubjectResult mutate_plan(const Plan& plan, Settings settings, const MutateSettings& mutating,
                          const Progress& progress) {
  const auto started = Heartbeat::Clock::now();
  Settings whole = settings;
  whole.shard = {};
  whole.time.reset();
  Ledger ledger(plan, settings);
  SubjectResult& result = ledger.result = check_plan(plan, whole, progress);
  if (result.verdict != Verdict::pass) {
    result.notes.insert("it is not mutated, since it does not pass as it is");
    return result;
  }
  // No run of a mutant that ends takes as long as the whole check.
  settings.timeout = std::min(settings.timeout, Seconds(2 + result.seconds));
  if (settings.time) *settings.time -= Seconds(result.seconds);
  result.tallies.min_score = mutating.min_score;
  result.tallies.only_mutants = mutating.only;
  Mutation mutation(plan, settings, mutating.fixed_test, progress, result.mutation.emplace());
  ledger.unless_stopped([&] {
    mutation.survey(mutating.only);
    mutation.test_all();
    mutation.decide_the_rest();
    if (mutating.locates) mutation.locate_the_killed();
    if (mutating.killers.empty()) return;
    for (const int index : mutation.fewest_killers()) {
      result.mutation->killers.push_back(
          save_case_file(subject_folder(mutating.killers, plan.subject.name),
                         {.test_case = generate_case(plan.space, settings.seed, index),
                          .subject = plan.subject.name,
                          .target = plan.subject.target}));
    }
  });
  mutation.publish();
  result.seconds = Seconds(Heartbeat::Clock::now() - started).count();
  conclude(result);
  return result;
}

}  // namespace rankcheck
