#include "harness/runner/explainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "harness/case/edit.h"
#include "harness/case/shape.h"
#include "harness/oracle/property.h"
#include "harness/places/shown_places.h"
#include "harness/plan/mesh_space.h"
#include "harness/report/words/calls.h"
#include "harness/report/words/failures.h"
#include "harness/runner/learning.h"
#include "harness/runner/real_sizes.h"
#include "harness/runner/suggestions.h"
#include "harness/search/fault.h"
#include "harness/search/shrinker.h"
#include "harness/search/simplicity.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

// Hangs, each of which costs a time-out; and runs after which real ranks or CUDA must be started
// anew.
constexpr int kMostCostlyRunsWhileShrinking = 6;

// A failure may need a large model or many steps, and each try then takes seconds.
constexpr int kMostSlowTries = 60;
constexpr int kTriesForLargeModel = 5;

// Enough to explain a small case, whose finding is worth more than punctuality. Shrinking stops
// after this, and all else after twice as long.
constexpr Seconds kGrace{5};

Heartbeat::Clock::time_point from_now(Seconds wait) {
  return Heartbeat::Clock::now() + std::chrono::duration_cast<Heartbeat::Clock::duration>(wait);
}

std::string cause_or_unknown(const Failure& failure) {
  const std::string shown = failure.shown_cause();
  return shown.empty() ? "unknown" : shown;
}

}  // namespace

Explainer::Explainer(const Plan& plan, Pool& pool, const Job& failing, const Failure& failure,
                     Finding& finding)
    : plan_(plan), pool_(pool), space_(plan.space), question_(failing.question), finding_(finding) {
  question_.thorough = true;
  // The verdict is settled, and the smallest case is judged in full once more.
  question_.effort = is_of_real_size(plan, failing.test_case) ? Effort::hasty : Effort::by_model;
  if (is_about_the_run(failure)) question_.properties.clear();
  finding_.original = failing.test_case;
  if (plan.like.why == Likeness::Why::chosen) finding_.like = plan.like.backend;
  finding_.cause = cause_or_unknown(failure);
  finding_.message = describe(failure);
  if (plan.subject.factory.write_script)
    finding_.no_script_because = "the run ended before it was written";
  adopt(failing.test_case, failure);
}

void Explainer::explain(bool shrink, const Progress& progress) {
  try {
    explain_in_full(shrink, progress);
  } catch (const OutOfTime&) {
    was_cut_short_ = true;
    finding_.places = places_of_run(failure_);
    add_source(finding_.places);
  }
  finding_.may_shrink_further = was_cut_short_ || slow_tries_ >= kMostSlowTries;
  if (finding_.may_shrink_further && failure_.step > 0) {
    finding_.message += fmt::format("\nIt first fails in step {}.", failure_.step + 1);
  }
  if (was_cut_short_) {
    finding_.message +=
        "\nThe time ran out before it was explained and shrunk in full. Its case is saved for the "
        "command shrink.";
  } else if (slow_tries_ >= kMostSlowTries) {
    finding_.message += "\nIts cases are slow, so it was shrunk only in part.";
  }
}

void Explainer::explain_in_full(bool shrink, const Progress& progress) {
  progress("finding the cause", 1);
  try_simulator();
  const Failure found = failure_;
  do {
    adopt(finding_.original, found);
    find_cause();
    sign();
    if (!shrink) break;
    progress("shrinking", 1);
    shrink_case();
  } while (!confirm_in_new_processes());
  if (shrink) confirm_on_real_ranks();
  present();
  withdraw_script_that_would_pass();
  add_places(progress);
}

void Explainer::leave_unexplained() {
  finding_.may_shrink_further = true;
  finding_.places = places_of_run(failure_);
  add_source(finding_.places);
  finding_.message +=
      "\nIt was not explained or shrunk. The command shrink does that for its case.";
  if (!finding_.no_script_because.empty()) finding_.no_script_because = "it was not explained";
}

void Explainer::finish_within(Seconds left) {
  deadline_ = from_now(left + kGrace);
  last_moment_ = from_now(std::max(left, Seconds(0)) + (2 * kGrace));
}

bool Explainer::is_overdue() const {
  return deadline_ && Heartbeat::Clock::now() > *deadline_;
}

void Explainer::leave_the_ranges() {
  has_left_ranges_ = true;
  space_ = plan_.space_at_any_size();
  space_.admit(finding_.original);
}

void Explainer::find_places(const Settings& settings, Seconds elapsed) {
  if (!settings.finds_places) return;
  // Not the check's own cases, on which the fault was found.
  place_search_ = {.seed = ~settings.seed};
  // A repair must pass the whole check, of which a failure of the run asks nothing.
  properties_of_check_ = question_for(plan_, settings, true).properties;
  if (settings.time) time_limit_ = from_now(*settings.time - elapsed);
}

// The smallest case is no use here: on one row a rank, many wrong changes give the right numbers.
void Explainer::add_places(const Progress& progress) {
  finding_.places = places_of_run(failure_);
  if (place_search_ && time_limit_) {
    place_search_->seconds =
        std::min(place_search_->seconds, Seconds(*time_limit_ - Heartbeat::Clock::now()).count());
  }
  if (place_search_ && place_search_->seconds > 0 && finding_.only_on_backend.empty() &&
      is_worth_locating(failure_)) {
    progress("looking for the guilty line", 1);
    place_search_->at_any_size = has_left_ranges_;
    Job job{.kind = Job::Kind::locate,
            .test_case = generic_case_.value_or(finding_.original),
            .question = question_,
            .search = *place_search_};
    if (is_about_the_run(failure_)) job.question.properties = properties_of_check_;
    job.question.run_only = false;
    // A change may make the code spin, which must not cost a whole time-out.
    Reply reply = run(job, std::max(Seconds(PlaceSearch().seconds), 4 * pool_.slowest_job()));
    Located& located = reply.located;
    if (reply.problem || reply.death) {
      const std::string why =
          reply.problem ? reply.problem->message : describe(reply.death->failure);
      finding_.message += "\nThe search for its line broke off: " + why.substr(0, why.find('\n'));
    }
    if (!located.places.empty()) finding_.places = std::move(located.places);
    finding_.path = std::move(located.path);
    finding_.repair = std::move(located.repair);
    if (!located.second_fault.empty()) finding_.message += "\n" + located.second_fault;
  }
  add_source(finding_.places);
  add_source(finding_.path);
}

std::optional<Seconds> Explainer::timeout_for_small_cases() const {
  if (!failure_.is<Hung>()) return std::nullopt;
  return std::max(Seconds(1), 4 * pool_.slowest_job());
}

bool Explainer::confirm_in_new_processes() {
  const Isolation isolation = plan_.habits->needs.isolation;
  if (plan_.runtime() == nullptr || isolation == Isolation::new_processes ||
      finding_.smallest == finding_.original || !finding_.only_on_backend.empty()) {
    return true;
  }
  const Job job{.test_case = finding_.smallest,
                .question = question_,
                .needs = {.isolation = Isolation::new_processes}};
  const std::optional<Failure> failure = run(job, timeout_for_small_cases()).outcome.failure;
  if (failure && is_about_the_run(*failure) == is_about_the_run(failure_)) return true;
  isolate_beyond(*plan_.habits, isolation);
  return false;
}

// A script runs on Gloo.
void Explainer::withdraw_script_that_would_pass() {
  const bool may_differ = plan_.habits->depends_on_backend || !finding_.like.empty();
  if (finding_.script.empty() || !may_differ || !finding_.only_on_backend.empty() ||
      failure_.is_death()) {
    return;
  }
  const Reply as_gloo = pool_.run({.test_case = finding_.smallest,
                                   .question = question_,
                                   .on_simulator = true,
                                   .may_die = true,
                                   .like = likeness_of(kGloo)});
  if (as_gloo.outcome.failure || as_gloo.outcome.judged.empty()) return;
  finding_.script.clear();
  finding_.no_script_because = "a script runs on Gloo, where this case holds";
}

void Explainer::sign() {
  finding_.origin = origin_of(failure_);
  finding_.signature =
      is_about_the_run(failure_)
          ? fingerprint_of(failure_)
          : finding_.cause + (finding_.factor.empty() ? "" : " " + finding_.factor);
}

void Explainer::adopt(const Case& test_case, const Failure& failure) {
  failure_ = failure;
  finding_.smallest = test_case;
  finding_.axis = sole_axis(test_case);
  // The ranges may hold other axes above 1, which the diagnosis has done without.
  if (finding_.axis.empty() && !test_case.axes.empty() && test_case.world_size() > 1 &&
      generic_case_) {
    finding_.axis = sole_axis(*generic_case_);
  }
  finding_.property = failure.property;
  finding_.tensor = failure.tensor;
  finding_.detail = detail_of(failure);
  finding_.trace = in_words(failure.trace);
  sign();
  // A hang's message gives the time-out, which is shorter while shrinking.
  if (is_about_the_run(failure) && !failure.is<Hung>()) {
    finding_.message = describe(failure) + backend_account_;
  }
}

bool Explainer::fails_alike(const Reply& reply) const {
  const std::optional<Failure>& failure = reply.outcome.failure;
  return failure && failure->same_fault_as(failure_) &&
         (!keeps_origin_ || has_same_origin(*failure, failure_));
}

Reply Explainer::run(Job job, std::optional<Seconds> timeout) {
  job.on_simulator = on_simulator_;
  job.may_die = true;
  // Real ranks would have to be started anew.
  const bool may_be_dropped = on_simulator_ || plan_.real_world == nullptr;
  return pool_.run(job, timeout, may_be_dropped ? last_moment_ : std::nullopt);
}

void Explainer::try_simulator() {
  RealWorld* world = plan_.real_world;
  if (world == nullptr || !question_.known_wrong.empty()) return;
  const Job again{.test_case = finding_.smallest, .question = question_};
  on_simulator_ = true;
  const std::optional<Failure> simulated = run(again).outcome.failure;
  if (simulated && is_about_the_run(*simulated) == is_about_the_run(failure_)) {
    finding_.cause = cause_or_unknown(*simulated);
    adopt(finding_.smallest, *simulated);
    return;
  }
  on_simulator_ = false;
  const bool can_run = world->is_fit() || world->can_restart();
  if (plan_.runtime() != nullptr && world->can_restart()) {
    pool_.dismiss_workers();
    world->restart();
  }
  can_repeat_ = can_run && fails_alike(run(again));
  finding_.only_on_backend = world->backend();
  backend_account_ =
      can_repeat_ || !can_run
          ? fmt::format(
                "\nThe simulator does not show this, so the backend, {}, makes the difference.",
                world->backend())
          : fmt::format(
                "\nNeither the simulator nor a second run on {} shows this. A rank may have been "
                "killed or stopped from outside.",
                world->backend());
  finding_.message += backend_account_;
}

void Explainer::confirm_on_real_ranks() {
  RealWorld* world = plan_.real_world;
  if (!on_simulator_ || finding_.smallest == finding_.original ||
      !(world->is_fit() || world->can_restart())) {
    return;
  }
  if (pool_.run({.test_case = finding_.smallest, .question = question_, .may_die = true})
          .outcome.failure) {
    finding_.message += fmt::format("\nThe case was shrunk on the simulator, and fails on {} too.",
                                    world->backend());
  } else {
    finding_.smallest = finding_.original;
    finding_.message +=
        fmt::format("\nThe simulator's smallest case holds on {}, so this one is not shrunk.",
                    world->backend());
  }
}

void Explainer::find_cause() {
  if (is_about_the_run(failure_) || !can_repeat_) return;
  // The experiments measure against the reference, from which the accepted fault has led away.
  if (behind_known_faults(plan_, question_.known_wrong).has_known_wrong_value) {
    finding_.message +=
        "\nThat is the subject's own loss, so the accepted fault does not explain it.";
    return;
  }
  const Reply reply =
      run({.kind = Job::Kind::diagnose, .test_case = finding_.smallest, .question = question_});
  if (reply.problem && reply.problem->whose == Problem::Of::harness) rethrow_problem(reply);
  if (reply.diagnosis && reply.outcome.failure) {
    generic_case_ = reply.generic_case;
    adopt(finding_.smallest, *reply.outcome.failure);
    finding_.cause = reply.diagnosis->cause;
    finding_.factor = reply.diagnosis->factor;
    const std::string& figures = reply.diagnosis->figures;
    length_of_figures_ = figures.size();
    finding_.message = figures + reply.diagnosis->message + backend_account_;
  } else if (plan_.runtime() != nullptr && finding_.only_on_backend.empty() &&
             reply.isolation != Isolation::new_processes && !reply.outcome.failure) {
    // It has failed in new processes, so what these share hides it.
    isolate_beyond(*plan_.habits, reply.isolation);
    find_cause();
  } else if (!reply.outcome.failure && !reply.problem) {
    finding_.cause = "flaky";
    finding_.message +=
        "\nThe same case held when it was run again.\nUsual reason: uninitialised memory, or a "
        "global that one case leaves for the next.";
  }
}

// The found case may show the fault by a side effect alone, where a generic one shows its core.
void Explainer::start_from_generic_case() {
  if (!generic_case_ || !space_.contains(*generic_case_)) return;
  const std::optional<Failure> failure =
      run({.test_case = *generic_case_, .question = question_}).outcome.failure;
  if (failure && !is_about_the_run(*failure) &&
      (!failure->same_fault_as(failure_) ||
       is_simpler(space_, *generic_case_, finding_.smallest))) {
    adopt(*generic_case_, *failure);
  }
}

Case Explainer::shrunk(Effort effort) {
  const std::optional<Seconds> timeout = timeout_for_small_cases();
  Job job{.question = question_};
  job.question.effort = effort;
  // Properties after the failing one could not be the first to fail, and may cost the most.
  const std::vector<std::string> names = property_names();
  for (auto later = std::ranges::find(names, failure_.property) + 1;
       later != names.end() && failure_.step == 0; ++later) {
    job.question.properties.erase(*later);
  }
  int costly_runs = 0;
  return shrink(space_, finding_.smallest, [&](const Case& proposal) {
    was_cut_short_ = was_cut_short_ || is_overdue();
    if (was_cut_short_ || costly_runs >= kMostCostlyRunsWhileShrinking ||
        slow_tries_ >= kMostSlowTries) {
      return false;
    }
    job.test_case = proposal;
    const Reply reply = run(job, timeout);
    const bool hung = reply.outcome.failure && reply.outcome.failure->is<Hung>();
    const bool lost_a_rank =
        !on_simulator_ && plan_.real_world != nullptr && !plan_.real_world->is_fit();
    const bool lost_a_gpu = plan_.on_gpu && reply.retires;
    if (hung || lost_a_rank || lost_a_gpu) ++costly_runs;
    if (reply.outcome.has_large_model) slow_tries_ += kTriesForLargeModel;
    if (has_many_steps(proposal) || (reply.outcome.is_costly && !reply.outcome.has_large_model))
      ++slow_tries_;
    if (!fails_alike(reply)) return false;
    adopt(proposal, reply.outcome.failure.value_or(failure_));
    return true;
  });
}

void Explainer::shrink_case() {
  if (!can_repeat_) return;
  start_from_generic_case();
  const Case start = finding_.smallest;
  const Failure failure_at_start = failure_;
  const Case smallest = shrunk(Effort::hasty);
  if (is_about_the_run(failure_) || smallest == finding_.original) return;
  Job in_full{.test_case = smallest, .question = question_};
  in_full.question.effort = Effort::normal;
  if (fails_alike(run(in_full))) return;
  adopt(start, failure_at_start);
  shrunk(Effort::normal);
}

void Explainer::present() {
  if (failure_.is_exception() && finding_.only_on_backend.empty()) {
    finding_.message += suggest_declarations(plan_, finding_.smallest, [&](const Case& other) {
      const Outcome outcome = run({.test_case = other, .question = {.run_only = true}}).outcome;
      return !outcome.judged.empty() && !outcome.failure;
    });
  }
  const bool has_scripts = static_cast<bool>(plan_.subject.factory.write_script);
  if (is_about_the_run(failure_) && !has_scripts) return;
  const auto* buffers = failure_.as<BuffersDiffer>();
  if (failure_.is<ChangedBeforeWait>() || (buffers != nullptr && buffers->in_strides_alone)) {
    finding_.no_script_because = "a real backend completes such a call, and raises nothing";
    return;
  }
  const Reply reply =
      !can_repeat_
          ? Reply()
          : run({.kind = is_about_the_run(failure_) ? Job::Kind::script : Job::Kind::present,
                 .test_case = finding_.smallest,
                 .question = question_,
                 .cause = finding_.cause});
  if (length_of_figures_ > 0 && !reply.figures.empty()) {
    finding_.message.replace(0, std::exchange(length_of_figures_, 0), reply.figures);
  }
  finding_.exhibit = reply.exhibit;
  finding_.pair_map = reply.pair_map;
  finding_.script = reply.script;
  finding_.no_script_because = reply.no_script_because;
  if (has_scripts && reply.script.empty() && reply.no_script_because.empty()) {
    finding_.no_script_because = "the case did not fail when it was run again";
  }
}

}  // namespace rankcheck
