#include "harness/runner/job.h"

#include <memory>

#include "harness/oracle/exhibit.h"
#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

Reply serve_or_throw(const Plan& plan, const Job& job) {
  const auto trial = std::make_shared<Trial>(plan, job.test_case, job.question.effort);
  Reply reply{.outcome = evaluate(*trial, job.question)};
  const std::optional<Failure>& failure = reply.outcome.failure;
  if (!failure || is_about_the_run(*failure)) return reply;
  if (job.kind == Job::Kind::diagnose) {
    Investigation investigation(plan, job.question, {.trial = trial, .failure = *failure});
    reply.diagnosis = diagnose(investigation);
    reply.generic_case = investigation.anchor().test_case();
  }
  if (job.kind == Job::Kind::present) {
    reply.exhibit = exhibit_of(*failure, *trial);
    reply.pair_map = draw_cause(job.cause, plan, job.test_case);
  }
  return reply;
}

}  // namespace

Reply serve(const Plan& plan, const Job& job) {
  try {
    if (!job.on_simulator) return serve_or_throw(plan, job);
    Plan simulated = plan;
    simulated.real_world = nullptr;
    return serve_or_throw(simulated, job);
  } catch (const UsageError& error) {
    return {.misuse = error.what()};
  } catch (const ReferenceError& error) {
    return {.reference_problem = error.what()};
  } catch (const std::exception& error) {
    return {.harness_fault = error.what()};
  }
}

}  // namespace rankcheck
