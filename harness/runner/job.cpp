#include "harness/runner/job.h"

#include <memory>

#include "harness/oracle/exhibit.h"
#include "harness/oracle/judging.h"
#include "harness/oracle/property.h"
#include "harness/oracle/reproduction.h"

namespace rankcheck {
namespace {

void add_script(const Plan& plan, const std::function<Json()>& reproduction, Reply& reply) {
  const auto& write = plan.subject.factory.write_script;
  try {
    if (write) reply.script = write(readable_json(reproduction()));
  } catch (const UsageError& error) {
    reply.no_script_because = error.what();
  } catch (const std::runtime_error& error) {
    // The finding stands without one.
    reply.no_script_because = std::string("rankcheck failed to write it: ") + error.what();
  }
}

Reply serve_or_throw(const Plan& plan, const Job& job) {
  if (job.kind == Job::Kind::script) {
    Reply reply;
    add_script(plan, [&] { return reproduction_of_run(plan, job.test_case); }, reply);
    return reply;
  }
  if (job.kind == Job::Kind::locate) {
    return {.located = locate(plan, job.test_case, job.question, job.search)};
  }
  Trial first(plan, job.test_case, job.question.effort);
  Judged judged = judge_case(first, job.question);
  const std::shared_ptr<Trial> trial = judged.trial;
  Reply reply{.outcome = std::move(judged.outcome)};
  const std::optional<Failure>& failure = reply.outcome.failure;
  if (!failure || is_about_the_run(*failure)) return reply;
  if (job.kind == Job::Kind::diagnose) {
    Investigation investigation(trial->plan, job.question, {.trial = trial, .failure = *failure});
    reply.diagnosis = diagnose(investigation);
    reply.generic_case = investigation.anchor().test_case();
  }
  if (job.kind == Job::Kind::present) {
    reply.exhibit = exhibit_of(*failure, *trial);
    reply.figures = restate_cause(job.cause, {.trial = trial, .failure = *failure});
    reply.pair_map = draw_cause(job.cause, trial->plan, trial->test_case);
    add_script(plan, [&] { return reproduction_of(*failure, *trial); }, reply);
  }
  return reply;
}

}  // namespace

Reply serve(const Plan& plan, const Job& job, const BatchServer& serve_batch) {
  try {
    if (job.kind == Job::Kind::batch) return serve_batch(job.request);
    if (!job.on_simulator && job.question.known_wrong.empty()) return serve_or_throw(plan, job);
    Plan simulated = behind_known_faults(plan, job.question.known_wrong);
    // As in a replay without --backend.
    if (plan.like.why == Likeness::Why::real) simulated.like = Likeness();
    if (job.like) simulated.like = *job.like;
    return serve_or_throw(simulated, job);
  } catch (const UsageError& error) {
    return {.problem = Problem{Problem::Of::usage, error.what()}};
  } catch (const ReferenceError& error) {
    return {.problem = Problem{Problem::Of::reference, error.what()}};
  } catch (const std::exception& error) {
    return {.problem = Problem{Problem::Of::harness, error.what()}};
  }
}

void rethrow_problem(const Reply& reply) {
  if (!reply.problem) return;
  const auto& [whose, message] = *reply.problem;
  if (whose == Problem::Of::usage) throw UsageError(message);
  if (whose == Problem::Of::reference) throw ReferenceError(message);
  if (whose == Problem::Of::machine) throw CannotRunHere(message);
  throw std::runtime_error(message);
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
