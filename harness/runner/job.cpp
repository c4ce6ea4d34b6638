#include "harness/runner/job.h"

#include <memory>

#include "harness/oracle/exhibit.h"
#include "harness/oracle/property.h"
#include "harness/oracle/reproduction.h"

namespace rankcheck {
namespace {

std::string script_for(const Plan& plan, const std::optional<Json>& reproduction) {
  const auto& write = plan.subject.factory.write_script;
  return write && reproduction ? write(readable_json(*reproduction)) : "";
}

Reply serve_or_throw(const Plan& plan, const Job& job) {
  if (job.kind == Job::Kind::script)
    return {.script = script_for(plan, reproduction_of_run(plan, job.test_case))};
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
    reply.script = script_for(plan, reproduction_of(*failure, *trial));
  }
  return reply;
}

}  // namespace

Reply serve(const Plan& plan, const Job& job, const BatchServer& serve_batch) {
  try {
    if (job.kind == Job::Kind::batch) return serve_batch(job.request);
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

void rethrow_problem(const Reply& reply) {
  if (!reply.harness_fault.empty()) throw std::runtime_error(reply.harness_fault);
  if (!reply.misuse.empty()) throw UsageError(reply.misuse);
  if (!reply.reference_problem.empty()) throw ReferenceError(reply.reference_problem);
}

Question question_for(const Plan& plan, const Settings& settings, bool thorough) {
  Question asked{.thorough = thorough || settings.audit || !settings.properties.empty(),
                 .effort = settings.audit ? Effort::full : Effort::normal};
  for (const std::string& name : property_names()) {
    const bool chosen = settings.properties.empty() || settings.properties.contains(name);
    if (chosen && !plan.skips(name)) asked.properties.insert(name);
  }
  return asked;
}

}  // namespace rankcheck
