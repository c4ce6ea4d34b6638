#include "fuzz/campaign.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <unordered_set>
#include <utility>
#include "fuzz/round.h"
#include "harness/base/interrupt.h"
#include "harness/base/random.h"
#include "harness/runner/as_gloo.h"
#include "harness/runner/confirmation.h"
#include "harness/runner/learning.h"
#include "harness/runner/ledger.h"

namespace rankcheck {
namespace {

// A round is lost if its worker dies, and its failures wait until it ends.
constexpr Seconds kRound{0.2};

// Workers are forked anew for each turn. So they share what they have found, and their memory
// cannot grow.
constexpr Seconds kShortestTurn{2};
constexpr Seconds kLongestTurn{60};
constexpr int kTurnsWanted = 8;

class SubjectCampaign {
 public:
  SubjectCampaign(const Plan& plan, const CampaignContext& context)
      : plan_(plan),
        context_(context),
        ledger_(plan, context.settings),
        pool_(plan, context.settings,
              serve_rounds(plan, context.settings, entries_, context.guided)),
        triage_(plan, context, pool_, ledger_.result),
        seeds_(
            Random(context.settings.seed).at(context.settings.shard.index).at(plan.subject.name)) {
    ledger_.result.campaign.emplace();
    ledger_.result.tallies.searched = true;
  }

  [[nodiscard]] bool is_over() const {
    return ledger_.has_error() || ledger_.result.cases >= context_.settings.cases;
  }
  [[nodiscard]] bool ends_all() const {
    return !write_error_.empty() || (context_.settings.exit_first && triage_.has_new_finding());
  }
  [[nodiscard]] const std::string& write_error() const { return write_error_; }

  void take_turn(Seconds length) {
    const Seconds began = context_.elapsed();
    ledger_.unless_stopped([&] {
      try {
        if (!std::exchange(resumed_, true)) resume();
        // Explaining known findings may have taken the whole turn.
        const Seconds end = std::max(began + length, context_.elapsed() + kRound);
        replay_until(end);
        search_until(end);
      } catch (const WriteError& error) {
        write_error_ = error.what();
      }
    });
    pool_.dismiss_workers();
    ledger_.result.seconds += (context_.elapsed() - began).count();
    ledger_.result.campaign->progress.push_back(
        {.seconds = context_.elapsed().count(),
         .cases = ledger_.result.cases + ledger_.result.replayed,
         .features = static_cast<int>(seen_.size()),
         .corpus = static_cast<int>(entries_.size()),
         .worker_bytes = std::exchange(worker_bytes_, 0)});
  }

  SubjectResult finish() {
    ledger_.close(/*cut_short=*/!is_over());
    Settings settings = context_.settings;
    if (settings.time) settings.time = Seconds(ledger_.result.seconds);
    also_try_as_gloo(plan_, settings, context_.progress_of(plan_.subject.name), ledger_.result);
    return ledger_.result;
  }

 private:
  void resume() {
    const Refuse refuse = [&](const std::string& message) {
      ledger_.result.warnings.insert(message);
    };
    triage_.recall(refuse);
    // Their cases have been judged, however little time that leaves for others.
    for (const Finding& known : ledger_.result.findings) {
      ledger_.record(known.smallest, {.judged = {known.property}});
      ++ledger_.result.replayed;
    }
    saved_ = cases_for(plan_, context_.corpus, refuse);
  }

  void run_rounds(const std::function<std::optional<Job>()>& next, int& count) {
    const Progress progress = context_.progress_of(plan_.subject.name);
    const Settings& settings = context_.settings;
    // Once a hang is known, more of them are not worth the whole time-out.
    const Seconds timeout = triage_.has_hang()
                                ? std::min(settings.timeout, Seconds(1) + (4 * pool_.slowest_job()))
                                : settings.timeout;
    pool_.run_in_order(
        next,
        [&](const Job& job, const Reply& reply) {
          // Which case it was is not known, so those that follow must show it again.
          if (reply.problem && plan_.runtime() != nullptr &&
              reply.isolation != Isolation::new_processes) {
            isolate_beyond(*plan_.habits, reply.isolation);
            return true;
          }
          Round round = round_in(reply);
          worker_bytes_ = std::max(worker_bytes_, round.worker_bytes);
          for (Sample& sample : round.samples) {
            // The triage confirms a failure, unless it has since learnt to distrust this round.
            if (!sample.outcome.failure || reply.isolation < plan_.habits->needs.isolation) {
              confirm(sample, reply.isolation);
            }
            ++count;
            if (!ends_all()) take(sample, is_search(job));
          }
          if (!reply.death) ledger_.warn(reply.outcome.warnings);
          progress("", std::max(static_cast<double>(ledger_.result.cases) / settings.cases,
                                settings.time ? context_.elapsed() / *settings.time : 0));
          return !ends_all();
        },
        timeout);
  }

  // One case a job, so that one that kills its worker takes no others with it.
  void replay_until(Seconds end) {
    run_rounds(
        [&]() -> std::optional<Job> {
          if (saved_.empty() || context_.elapsed() > end) return std::nullopt;
          Job job = round_of_cases({saved_.back()});
          saved_.pop_back();
          return job;
        },
        ledger_.result.replayed);
    pool_.dismiss_workers();
  }

  void search_until(Seconds end) {
    const Settings& settings = context_.settings;
    run_rounds(
        [&]() -> std::optional<Job> {
          const Seconds left = end - context_.elapsed();
          if (left <= Seconds(0) || is_over() || ends_all()) return std::nullopt;
          return round_of_search(
              seeds_.next(), std::min(kRound, left),
              std::max(1, (settings.cases - ledger_.result.cases) / settings.jobs));
        },
        ledger_.result.cases);
  }

  void confirm(Sample& sample, Isolation isolation) {
    if (plan_.runtime() == nullptr) return;
    const Job job{.test_case = sample.test_case,
                  .question = question_for(plan_, context_.settings, false)};
    Reply reply =
        confirmed(pool_, job, {.outcome = std::move(sample.outcome), .isolation = isolation});
    rethrow_problem(reply);
    sample.outcome = std::move(reply.outcome);
  }

  void take(const Sample& sample, bool is_unsaved) {
    ledger_.record(sample.test_case, sample.outcome);
    if (sample.outcome.failure) triage_.take(sample.test_case, *sample.outcome.failure);
    Features fresh;
    std::ranges::copy_if(sample.features, std::back_inserter(fresh),
                         [&](Feature feature) { return seen_.insert(feature).second; });
    if (fresh.empty()) return;
    entries_.push_back({.test_case = sample.test_case, .features = sample.features});
    if (is_unsaved && std::ranges::any_of(fresh, is_worth_a_file))
      add_to_corpus(context_.corpus, corpus_file_for(plan_.subject, sample.test_case));
  }

  const Plan& plan_;
  const CampaignContext& context_;
  Ledger ledger_;
  std::vector<Entry> entries_;
  Pool pool_;
  Triage triage_;
  Random seeds_;
  std::vector<Case> saved_;  // Those that have yet to be replayed.
  std::unordered_set<Feature> seen_;
  std::int64_t worker_bytes_ = 0;
  bool resumed_ = false;
  std::string write_error_;
};

}  // namespace

CampaignOutcome run_campaign(const std::vector<Plan>& plans, const CampaignContext& context) {
  std::deque<SubjectCampaign> subjects;
  for (const Plan& plan : plans) subjects.emplace_back(plan, context);
  const Seconds time = context.settings.time.value_or(Seconds::max());
  const Seconds turn =
      std::clamp(time / (kTurnsWanted * std::ssize(plans)), kShortestTurn, kLongestTurn);
  const auto is_stopped = [&] {
    return is_interrupted() || std::ranges::any_of(subjects, &SubjectCampaign::ends_all);
  };
  // Every subject has a first turn, so that its known findings are always replayed.
  for (bool first = true; first || context.elapsed() < time; first = false) {
    auto waiting = std::ranges::count_if(subjects, std::not_fn(&SubjectCampaign::is_over));
    if (waiting == 0 || is_stopped()) break;
    for (SubjectCampaign& subject : subjects) {
      if (subject.is_over() || is_stopped() || (!first && context.elapsed() >= time)) continue;
      subject.take_turn(std::min(turn, std::max(kRound, (time - context.elapsed()) / waiting--)));
    }
  }
  CampaignOutcome outcome;
  for (SubjectCampaign& subject : subjects) {
    outcome.results.push_back(subject.finish());
    if (!subject.write_error().empty()) outcome.write_error = subject.write_error();
  }
  return outcome;
}

}  // namespace rankcheck
