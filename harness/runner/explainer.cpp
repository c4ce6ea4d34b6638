#include "harness/runner/explainer.h"

#include <algorithm>
#include <stdexcept>

#include "harness/oracle/property.h"
#include "harness/search/shrinker.h"
#include "harness/search/simplicity.h"

namespace rankcheck {
namespace {

// Each one costs a time-out.
constexpr int kMostHangsWhileShrinking = 6;

bool is_hang(const Reply& reply) {
  return reply.outcome.failure && reply.outcome.failure->cause == "hang";
}

}  // namespace

Explainer::Explainer(const Plan& plan, Pool& pool, const Job& failing, const Failure& failure,
                     Finding& finding)
    : plan_(plan), pool_(pool), question_(failing.question), finding_(finding) {
  question_.thorough = true;
  question_.effort = Effort::normal;
  if (is_about_the_run(failure)) question_.properties.clear();
  finding_.original = failing.test_case;
  finding_.cause = failure.cause.empty() ? "unknown" : failure.cause;
  finding_.message = failure.message;
  adopt(failing.test_case, failure);
}

void Explainer::adopt(const Case& test_case, const Failure& failure) {
  failure_ = failure;
  finding_.smallest = test_case;
  finding_.property = failure.property;
  finding_.tensor = failure.tensor;
  finding_.detail = failure.detail;
  // A hang's message gives the time-out, which is shorter while shrinking.
  if (!failure.cause.empty() && failure.cause != "hang") finding_.message = failure.message;
}

bool Explainer::fails_alike(const Reply& reply) const {
  return reply.outcome.failure && reply.outcome.failure->same_fault_as(failure_);
}

void Explainer::find_cause() {
  if (is_about_the_run(failure_)) return;
  const Reply reply = pool_.run(
      {.kind = Job::Kind::diagnose, .test_case = finding_.smallest, .question = question_});
  if (!reply.harness_fault.empty()) throw std::runtime_error(reply.harness_fault);
  if (reply.diagnosis && reply.outcome.failure) {
    adopt(finding_.smallest, *reply.outcome.failure);
    finding_.cause = reply.diagnosis->cause;
    finding_.factor = reply.diagnosis->factor;
    finding_.message = reply.diagnosis->message;
    generic_case_ = reply.generic_case;
  } else if (!reply.outcome.failure && reply.misuse.empty() && reply.reference_problem.empty()) {
    finding_.cause = "flaky";
    finding_.message +=
        "\nThe same case held when it was run again.\nUsual reason: uninitialised memory, or a "
        "global that one case leaves for the next.";
  }
}

// The found case may show the fault by a side effect alone, where a generic one shows its core.
void Explainer::start_from_generic_case() {
  if (!generic_case_ || !plan_.space.contains(*generic_case_)) return;
  const std::optional<Failure> failure =
      pool_.run({.test_case = *generic_case_, .question = question_}).outcome.failure;
  if (failure && !is_about_the_run(*failure) &&
      (!failure->same_fault_as(failure_) ||
       is_simpler(plan_.space, *generic_case_, finding_.smallest))) {
    adopt(*generic_case_, *failure);
  }
}

Case Explainer::shrunk(Effort effort) {
  std::optional<Seconds> timeout;
  if (failure_.cause == "hang") timeout = std::max(Seconds(1), 4 * pool_.slowest_job());
  Job job{.question = question_};
  job.question.effort = effort;
  // Properties after the failing one could not be the first to fail, and may cost the most.
  const std::vector<std::string> names = property_names();
  for (auto later = std::ranges::find(names, failure_.property) + 1;
       later != names.end() && failure_.step == 0; ++later) {
    job.question.properties.erase(*later);
  }
  int hangs = 0;
  return shrink(plan_.space, finding_.smallest, [&](const Case& proposal) {
    if (hangs >= kMostHangsWhileShrinking) return false;
    job.test_case = proposal;
    const Reply reply = pool_.run(job, timeout);
    hangs += is_hang(reply) ? 1 : 0;
    if (!fails_alike(reply)) return false;
    adopt(proposal, reply.outcome.failure.value_or(failure_));
    return true;
  });
}

void Explainer::shrink_case() {
  start_from_generic_case();
  const Case start = finding_.smallest;
  const Failure failure_at_start = failure_;
  const Case smallest = shrunk(Effort::hasty);
  if (is_about_the_run(failure_) ||
      fails_alike(pool_.run({.test_case = smallest, .question = question_})))
    return;
  adopt(start, failure_at_start);
  shrunk(Effort::normal);
}

void Explainer::present() {
  if (is_about_the_run(failure_)) return;
  const Reply reply = pool_.run({.kind = Job::Kind::present,
                                 .test_case = finding_.smallest,
                                 .question = question_,
                                 .cause = finding_.cause});
  finding_.exhibit = reply.exhibit;
  finding_.pair_map = reply.pair_map;
}

}  // namespace rankcheck
