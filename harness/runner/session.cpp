#include "harness/runner/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "harness/base/interrupt.h"
#include "harness/oracle/property.h"
#include "harness/plan/completion.h"
#include "harness/report/verdict.h"
#include "harness/runner/confirmation.h"
#include "harness/runner/explainer.h"
#include "harness/runner/real_sizes.h"
#include "harness/search/generator.h"
#include "harness/store/case_file.h"

namespace rankcheck {
namespace {

// The verdict is then known, and its reader is waiting.
constexpr int kLeastCasesAfterAFinding = 50;
// Saved cases are mostly failures, and few. Beyond these it is a corpus, where speed counts.
constexpr int kMostReplayedInNewProcesses = 8;

}  // namespace

Session::Session(const Plan& plan, const Settings& settings, Progress progress)
    : plan_(plan),
      settings_(settings),
      progress_(std::move(progress)),
      pool_(plan, settings),
      ledger_(plan, settings) {}

bool Session::has_found(bool about_the_run) const {
  return searched_ && std::ranges::any_of(ledger_.result.findings, [&](const Finding& finding) {
           return is_about_the_run(finding.property) == about_the_run;
         });
}

// A search gives at most one finding about the run and one about the numbers: a second of either
// kind is nearly always the same fault again.
bool Session::is_search_over() const {
  return is_too_costly_to_go_on_ || (settings_.exit_first && !ledger_.result.findings.empty()) ||
         (has_found(true) && has_found(false)) || (settings_.time && elapsed() > *settings_.time);
}

std::optional<Failure> Session::record(const Job& job, Reply& reply) {
  if (!reply.outcome.failure || !has_found(is_about_the_run(*reply.outcome.failure))) {
    reply = confirmed(pool_, job, std::move(reply));
  }
  rethrow_problem(reply);
  if (!job.question.run_only) ledger_.record(job.test_case, reply.outcome);
  if (reply.death && pool_.deaths().has_seen(reply.death->failure)) {
    ledger_.warn({"it crashes now and then, on different cases, so its case may hold by itself"});
  }
  const std::optional<Failure>& failure = reply.outcome.failure;
  return failure && !has_found(is_about_the_run(*failure)) ? failure : std::nullopt;
}

Finding& Session::explain(const Job& job, const Failure& failure, bool shrink,
                          const std::optional<Case>& large) {
  is_too_costly_to_go_on_ |= failure.is_death() || failure.loses_device() || large;
  Finding& finding = ledger_.result.findings.emplace_back();
  ledger_.unless_stopped([&] {
    Explainer explainer(plan_, pool_, job, failure, finding);
    if (!settings_.explains) {
      explainer.leave_unexplained();
      return;
    }
    explainer.find_places(settings_, elapsed());
    if (settings_.time) explainer.finish_within(*settings_.time - elapsed());
    if (large) explainer.leave_the_ranges();
    explainer.explain(shrink, progress_);
  });
  if (large) finding.original = *large;
  if (!shrink || settings_.out.empty()) return finding;
  try {
    save_finding(finding, subject_folder(settings_.out, plan_.subject.name), plan_.subject);
  } catch (const UsageError& error) {
    ledger_.result.warnings.insert(error.what());
  }
  return finding;
}

void Session::replay(const std::vector<StoredCase>& cases, bool shrink) {
  ledger_.unless_stopped([&] {
    for (const StoredCase& stored : cases) {
      if (searched_ && is_search_over()) return;
      Job job{.test_case = stored.test_case, .question = question_for(plan_, settings_, true)};
      job.question.known_wrong = stored.known_wrong;
      if (plan_.runtime() != nullptr && plan_.real_world == nullptr &&
          &stored - cases.data() < kMostReplayedInNewProcesses) {
        job.needs.isolation = Isolation::new_processes;
      }
      Reply reply = pool_.run(job);
      std::optional<Failure> failure = record(job, reply);
      ++(searched_ ? ledger_.result.replayed : ledger_.result.cases);
      Job failing = job;
      // A subject that is its own reference has nothing to hide behind on one rank.
      if (reply.outcome.discarded_because && !searched_ &&
          plan_.reference_kind == Plan::Reference::itself) {
        failing.question.run_only = true;
        reply = pool_.run(failing);
        failure = record(failing, reply);
      }
      replayed_failures_.push_back(failure);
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

Job Session::generated_job(int index, const std::function<bool(const Case&)>& wanted,
                           bool run_only) const {
  const int in_sequence = (index * settings_.shard.count) + settings_.shard.index;
  Job job{.test_case = generate_case(plan_.space, settings_.seed, in_sequence, wanted),
          .question = question_for(plan_, settings_, is_thorough(in_sequence))};
  job.question.run_only = run_only;
  if (has_found(false)) job.question.properties.clear();
  return hurried_if_large(plan_, std::move(job));
}

void Session::show_progress(double share_of_cases) const {
  progress_("", std::max(share_of_cases, settings_.time ? elapsed() / *settings_.time : 0));
}

void Session::search_generated(const std::function<bool(const Case&)>& wanted, bool run_only) {
  const Shard& shard = settings_.shard;
  int cases =
      (settings_.cases / shard.count) + (shard.index < settings_.cases % shard.count ? 1 : 0);
  const int after_a_finding = std::max(kLeastCasesAfterAFinding, cases / 4);
  // A job that waits behind a slow one would be begun after the time has run out.
  const bool sends_ahead =
      !is_of_real_size(plan_, generate_case(plan_.space, settings_.seed, 0, wanted));
  int consumed = 0;
  while (consumed < cases && !is_search_over() && !ledger_.has_error()) {
    if (!ledger_.result.findings.empty())
      cases = consumed + std::min(cases - consumed, after_a_finding);
    int index = consumed;
    std::optional<std::pair<Job, Failure>> failing;
    std::optional<Case> large;
    const auto next = [&]() -> std::optional<Job> {
      if (index == cases || is_search_over()) return std::nullopt;
      return generated_job(index++, wanted, run_only);
    };
    pool_.run_in_order(
        next,
        [&](Job job, Reply& reply) {
          large.reset();
          if (is_hasty_failure(job, reply)) {
            progress_(std::string(kLargeCaseDiffers), 1);
            large = job.test_case;
            reply = settle_hasty_failure(pool_, job, std::move(reply));
          }
          if (const std::optional<Failure> failure = record(job, reply))
            failing.emplace(job, *failure);
          ++consumed;
          if (!run_only) ledger_.result.cases = consumed;
          show_progress(static_cast<double>(consumed) / cases);
          return !failing;
        },
        std::nullopt, sends_ahead);
    if (!failing) continue;
    const Seconds found_after = elapsed();
    Finding& finding = explain(failing->first, failing->second, shrinks_, large);
    finding.cases_to_find = consumed;
    finding.seconds_to_find = found_after.count();
    if (run_only) return;
  }
  cut_short_ |= consumed < cases;
}

void Session::search(const std::function<bool(const Case&)>& wanted) {
  searched_ = ledger_.result.tallies.searched = true;
  replay(saved_failures(), true);
  ledger_.unless_stopped([&] {
    search_generated(wanted, false);
    // If the subject is its own reference and that raises, the subject raises.
    if (plan_.reference_kind == Plan::Reference::itself && is_mostly_discarded(ledger_.result) &&
        ledger_.result.findings.empty()) {
      search_generated(wanted, true);
    }
  });
}

SubjectResult Session::finish() {
  ledger_.result.seconds = elapsed().count();
  std::ranges::stable_partition(ledger_.result.findings, [](const Finding& finding) {
    return !is_about_the_run(finding.property);
  });
  ledger_.close(cut_short_ || is_interrupted());
  return ledger_.result;
}

}  // namespace rankcheck
