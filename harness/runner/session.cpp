#include "harness/runner/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "harness/case/completion.h"
#include "harness/case/file.h"
#include "harness/oracle/property.h"
#include "harness/runner/explainer.h"
#include "harness/runner/interrupt.h"
#include "harness/search/generator.h"

namespace rankcheck {
namespace {

// One case in so many also gets the properties that cost further runs.
constexpr int kThoroughEvery = 4;

}  // namespace

Session::Session(const Plan& plan, const Settings& settings, Progress progress)
    : plan_(plan),
      settings_(settings),
      progress_(std::move(progress)),
      pool_(plan, settings),
      ledger_(plan, settings) {}

void Session::unless_stopped(const std::function<void()>& step) {
  if (is_interrupted() || ledger_.has_error()) return;
  try {
    step();
  } catch (const Interrupted&) {
    ledger_.result.notes.insert("interrupted");
  } catch (const ReferenceError& error) {
    ledger_.blame_reference(error.what());
  } catch (const UsageError& error) {
    ledger_.blame_usage(error.what());
  }
}

Question Session::question(bool thorough) const {
  Question asked{.thorough = thorough || settings_.audit || !settings_.properties.empty(),
                 .effort = settings_.audit ? Effort::full : Effort::normal};
  for (const std::string& name : property_names()) {
    const bool chosen = settings_.properties.empty() || settings_.properties.contains(name);
    if (chosen && !plan_.skips(name)) asked.properties.insert(name);
  }
  return asked;
}

bool Session::has_found(bool about_the_run) const {
  return searched_ && std::ranges::any_of(ledger_.result.findings, [&](const Finding& finding) {
           return is_about_the_run({.property = finding.property}) == about_the_run;
         });
}

// A search gives at most one finding about the run and one about the numbers: a second of either
// kind is nearly always the same fault again.
bool Session::is_search_over() const {
  const bool kills_workers = std::ranges::any_of(
      ledger_.result.findings,
      [](const Finding& finding) { return finding.cause == "hang" || finding.cause == "crash"; });
  return kills_workers || (has_found(true) && has_found(false)) ||
         (settings_.time && elapsed() > *settings_.time);
}

std::optional<Failure> Session::record(const Job& job, const Reply& reply) {
  if (!reply.harness_fault.empty()) throw std::runtime_error(reply.harness_fault);
  if (!reply.misuse.empty()) throw UsageError(reply.misuse);
  if (!reply.reference_problem.empty()) throw ReferenceError(reply.reference_problem);
  if (!job.question.run_only) ledger_.record(job.test_case, reply.outcome);
  const std::optional<Failure>& failure = reply.outcome.failure;
  return failure && !has_found(is_about_the_run(*failure)) ? failure : std::nullopt;
}

Finding& Session::explain(const Job& job, const Failure& failure, bool shrink) {
  Finding& finding = ledger_.result.findings.emplace_back();
  Explainer explainer(plan_, pool_, job, failure, finding);
  unless_stopped([&] {
    progress_("finding the cause", 1);
    explainer.try_simulator();
    explainer.find_cause();
    progress_("shrinking", 1);
    if (shrink) {
      explainer.shrink_case();
      explainer.confirm_on_real_ranks();
    }
    explainer.present();
  });
  if (!shrink || settings_.out.empty()) return finding;
  try {
    finding.case_file = save_case_file(settings_.out, {.test_case = finding.smallest,
                                                       .subject = plan_.subject.name,
                                                       .target = plan_.subject.target});
  } catch (const UsageError& error) {
    ledger_.result.warnings.insert(error.what());
  }
  return finding;
}

void Session::replay(const std::vector<StoredCase>& cases, bool shrink) {
  unless_stopped([&] {
    for (const StoredCase& stored : cases) {
      if (searched_ && is_search_over()) return;
      const Job job{.test_case = stored.test_case, .question = question(true)};
      Reply reply = pool_.run(job);
      std::optional<Failure> failure = record(job, reply);
      ++(searched_ ? ledger_.result.replayed : ledger_.result.cases);
      Job failing = job;
      // A subject that is its own reference has nothing to hide behind on one rank.
      if (reply.outcome.discarded_because && !searched_ &&
          plan_.reference_kind == Plan::Reference::itself) {
        failing.question.run_only = true;
        failure = record(failing, pool_.run(failing));
      }
      if (!failure) continue;
      Finding& finding = explain(failing, *failure, shrink);
      if (!shrink) finding.case_file = stored.path;
    }
  });
}

std::vector<StoredCase> Session::saved_failures() {
  std::vector<StoredCase> cases;
  if (settings_.out.empty()) return cases;
  for (const std::filesystem::path& path :
       json_files_under(subject_folder(settings_.out, plan_.subject.name))) {
    try {
      const CaseFile file = read_case_file(path);
      if (file.subject != plan_.subject.name || file.target != plan_.subject.target) continue;
      const Case test_case = completed(file.test_case, plan_.declared);
      if (plan_.space.contains(test_case)) cases.push_back({.path = path, .test_case = test_case});
    } catch (const UsageError& error) {
      ledger_.result.notes.insert(
          fmt::format("{} was not replayed: {}", path.string(), error.what()));
    }
  }
  return cases;
}

void Session::search_generated(const std::function<bool(const Case&)>& wanted, bool run_only) {
  int consumed = 0;
  while (consumed < settings_.cases && !is_search_over() && !ledger_.has_error()) {
    int index = consumed;
    std::optional<std::pair<Job, Failure>> failing;
    const auto next = [&]() -> std::optional<Job> {
      if (index == settings_.cases || is_search_over()) return std::nullopt;
      Job job{.test_case = generate_case(plan_.space, settings_.seed, index, wanted),
              .question = question(index % kThoroughEvery == 0)};
      job.question.run_only = run_only;
      if (has_found(false)) job.question.properties.clear();
      ++index;
      return job;
    };
    pool_.run_in_order(next, [&](const Job& job, const Reply& reply) {
      if (const std::optional<Failure> failure = record(job, reply)) failing.emplace(job, *failure);
      ++consumed;
      if (!run_only) ledger_.result.cases = consumed;
      progress_("", std::max(static_cast<double>(consumed) / settings_.cases,
                             settings_.time ? elapsed() / *settings_.time : 0));
      return !failing;
    });
    if (failing) explain(failing->first, failing->second, true).cases_to_find = consumed;
    if (failing && run_only) return;
  }
}

void Session::search(const std::function<bool(const Case&)>& wanted) {
  searched_ = true;
  replay(saved_failures(), true);
  unless_stopped([&] {
    search_generated(wanted, false);
    // If the subject is its own reference and that raises, the subject raises.
    if (plan_.reference_kind == Plan::Reference::itself && ledger_.is_mostly_discarded() &&
        ledger_.result.findings.empty()) {
      search_generated(wanted, true);
    }
  });
}

SubjectResult Session::finish() {
  ledger_.result.seconds = elapsed().count();
  std::ranges::stable_partition(ledger_.result.findings, [](const Finding& finding) {
    return !is_about_the_run({.property = finding.property});
  });
  ledger_.close(searched_);
  return ledger_.result;
}

}  // namespace rankcheck
