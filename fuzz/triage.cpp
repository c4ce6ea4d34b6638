#include "fuzz/triage.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <algorithm>
#include <bit>
#include <chrono>
#include "harness/oracle/property.h"
#include "harness/runner/explainer.h"
#include "harness/base/interrupt.h"
#include "harness/search/fault.h"
#include "harness/base/text.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

// More than this many faults in one subject are not worth telling apart.
constexpr std::size_t kMostFindings = 20;

std::string now_in_utc() {
  return fmt::format("{:%FT%TZ}",
                     std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()));
}

// A known fault may hide another, so its 2nd, 4th, 8th hit and so on are looked into.
bool is_due_for_a_look(int hits) {
  return std::has_single_bit(static_cast<unsigned>(hits));
}

}  // namespace

Triage::Triage(const Plan& plan, const CampaignContext& context, Pool& pool, SubjectResult& result)
    : plan_(plan), context_(context), pool_(pool), result_(result) {}

bool Triage::has_new_finding() const {
  return std::ranges::any_of(result_.findings,
                             [](const Finding& each) { return each.history->is_new; });
}

bool Triage::has_hang() const {
  return std::ranges::count(result_.findings, "hang", &Finding::cause) > 0;
}

Job Triage::job_for(const Case& test_case) const {
  return {.test_case = test_case, .question = question_for(plan_, context_.settings, true)};
}

// Empty if the case holds, unless it was `seen` to fail: then it is flaky.
std::optional<Finding> Triage::explain(const Case& test_case, bool shrink,
                                       const std::optional<Failure>& seen) {
  const Job job = job_for(test_case);
  const Reply reply = seen && seen->cause == "hang" ? Reply() : pool_.run(job);
  rethrow_problem(reply);
  const std::optional<Failure>& failure = reply.outcome.failure ? reply.outcome.failure : seen;
  if (!failure) return std::nullopt;
  Finding finding;
  try {
    Explainer(plan_, pool_, job, *failure, finding)
        .explain(shrink, context_.progress_of(plan_.subject.name));
  } catch (const Interrupted&) {
    // What there is of a new finding is kept.
    if (!shrink) throw;
  }
  return finding;
}

std::optional<std::size_t> Triage::find(const Finding& finding) const {
  for (std::size_t index = 0; index < result_.findings.size(); ++index) {
    const Finding& other = result_.findings[index];
    const bool same_case = finding.smallest == other.smallest;
    if (same_case || std::ranges::any_of(signatures_[index], [&](const std::string& signature) {
          return is_same_fault(finding.signature, finding.smallest, signature, other.smallest);
        })) {
      return index;
    }
  }
  return std::nullopt;
}

// Returns whether the case fails in a way that the record does not cover.
bool Triage::recall_one(CorpusFile& file) {
  FindingRecord& record = *file.content.finding;
  const Case& test_case = file.content.test_case;
  constexpr int kChances = 3;  // For a fault that comes and goes.
  std::optional<Finding> finding;
  for (int chance = 0; chance < kChances && !finding; ++chance) finding = explain(test_case, false);
  // A record holds the signature of the smallest case, and then that of the found one if it
  // differs.
  const std::size_t bar = record.signature.find('|');
  const bool recurs = finding && finding->signature == record.signature.substr(0, bar);
  // A second fault can change the cause that the same wrong numbers are given.
  const bool is_still_wrong = finding && finding->property == record.property &&
                              !is_about_the_run({.property = record.property});
  if (!recurs && !is_still_wrong && record.fixed.empty()) {
    result_.campaign->fixed.push_back({.property = record.property,
                                       .cause = record.cause,
                                       .first_seen = record.first_seen,
                                       .case_file = file.path});
    record.fixed = now_in_utc();
    write_case_file(file.path, file.content);
  }
  if (!finding || find(*finding)) return false;
  if (!recurs || !record.fixed.empty()) return true;
  finding->case_file = file.path;
  const std::filesystem::path script = std::filesystem::path(file.path).replace_extension(".py");
  if (std::filesystem::exists(script)) finding->script_file = script;
  finding->history = {
      .is_new = false, .first_seen = record.first_seen, .accepted_because = record.accepted};
  signatures_.push_back({finding->signature, record.signature.substr(bar + 1)});
  result_.findings.push_back(*finding);
  return false;
}

void Triage::recall(const Refuse& refuse) {
  const std::set<std::string> asked = question_for(plan_, context_.settings, true).properties;
  const std::string backend = plan_.real_world != nullptr ? plan_.real_world->backend() : "";
  std::vector<Case> failing_anew;
  for (CorpusFile& file : findings_for(plan_, context_.corpus, refuse)) {
    const FindingRecord& record = *file.content.finding;
    const bool is_judged = context_.settings.properties.empty() || asked.contains(record.property);
    const bool fits =
        backend.empty() || file.content.test_case.world_size() <= plan_.space.world_sizes.back();
    if (!is_judged || !fits || (!record.backend.empty() && record.backend != backend)) continue;
    if (recall_one(file)) failing_anew.push_back(file.content.test_case);
  }
  for (const Case& test_case : failing_anew) {
    const std::optional<Finding> finding = explain(test_case, true);
    if (finding && !find(*finding)) add_new(*finding, context_.elapsed());
  }
}

void Triage::add_new(Finding finding, Seconds found_after) {
  FindingRecord record{.property = finding.property,
                       .cause = finding.cause,
                       .signature = finding.signature,
                       .backend = finding.only_on_backend,
                       .first_seen = now_in_utc()};
  signatures_.push_back({finding.signature});
  finding.history = {.first_seen = record.first_seen};
  finding.seconds_to_find = found_after.count();
  Finding& kept = result_.findings.emplace_back(std::move(finding));
  if (!is_about_the_run({.property = kept.property}) && !is_interrupted()) {
    const std::optional<Finding> again = explain(kept.smallest, false);
    if (again && signatures_.back().insert(again->signature).second)
      record.signature = again->signature + "|" + record.signature;
  }
  save_finding(kept, folder_in_corpus(context_.corpus, plan_.subject.name, true), plan_.subject,
               record);
  context_.on_finding(plan_.subject.name, kept);
}

void Triage::take(const Case& test_case, const Failure& failure) {
  const Seconds found_after = context_.elapsed();
  const std::string signature = fingerprint_of(failure);
  const auto symptom = std::ranges::find_if(symptoms_, [&](const Symptom& each) {
    return each.signature == signature && has_traits_of(test_case, each.smallest);
  });
  if (symptom != symptoms_.end()) {
    const int hits = ++result_.findings[symptom->finding].history->hits;
    if (is_about_the_run(failure) || !is_due_for_a_look(hits) ||
        find(*explain(test_case, false, failure)))
      return;
  }
  if (result_.findings.size() >= kMostFindings) {
    result_.notes.insert(fmt::format("only the first {} findings are told apart", kMostFindings));
    return;
  }
  Finding finding = *explain(test_case, true, failure);
  finding.cases_to_find = std::max(1, result_.cases);
  const std::optional<std::size_t> known = find(finding);
  symptoms_.push_back(
      {.signature = signature,
       .smallest = has_traits_of(test_case, finding.smallest) ? finding.smallest : test_case,
       .finding = known.value_or(result_.findings.size())});
  if (!known) {
    add_new(std::move(finding), found_after);
    return;
  }
  ++result_.findings[*known].history->hits;
  signatures_[*known].insert(finding.signature);
}

}  // namespace rankcheck
