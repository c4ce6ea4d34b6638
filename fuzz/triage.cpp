#include "fuzz/triage.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>
#include <algorithm>
#include <bit>
#include <chrono>
#include "harness/base/interrupt.h"
#include "harness/base/text.h"
#include "harness/oracle/property.h"
#include "harness/report/verdict.h"
#include "harness/runner/confirmation.h"
#include "harness/runner/explainer.h"
#include "harness/search/fault.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

// More than this many faults in one subject are not worth telling apart.
constexpr std::size_t kMostFindings = 20;

std::string now_in_utc() {
  return fmt::format("{:%FT%TZ}",
                     std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()));
}

// A campaign without the same --like may not see the finding, and must not call it fixed.
std::string likeness_in_record(const Plan& plan) {
  return plan.like.why == Likeness::Why::chosen ? "like " + plan.like.backend : "";
}

// A known fault may hide another, so its 2nd, 4th, 8th hit and so on are looked into.
bool is_due_for_a_look(int hits) {
  return std::has_single_bit(static_cast<unsigned>(hits));
}

// A record holds the signature of the smallest case, and then that of the found one if it differs.
std::pair<std::string, std::string> signatures_in(const FindingRecord& record) {
  const std::size_t bar = record.signature.find('|');
  return {record.signature.substr(0, bar), record.signature.substr(bar + 1)};
}

}  // namespace

Triage::Triage(const Plan& plan, const CampaignContext& context, Pool& pool, SubjectResult& result)
    : plan_(plan), context_(context), pool_(pool), result_(result) {}

bool Triage::has_new_finding() const {
  return std::ranges::any_of(result_.findings,
                             [](const Finding& each) { return each.history->is_new; });
}

Job Triage::job_for(const Case& test_case, const Names& behind) const {
  Job job{.test_case = test_case, .question = question_for(plan_, context_.settings, true)};
  job.question.known_wrong = behind;
  return job;
}

// Empty if the case holds, unless it was `seen` to fail. Then it is flaky, though a death must have
// recurred to count.
std::optional<Triage::Explained> Triage::explain(const Case& test_case, const Names& behind,
                                                 bool shrink, const std::optional<Failure>& seen) {
  Job job = job_for(test_case, behind);
  job.may_die = seen && seen->is_death();
  // A saved finding was confirmed in new processes, and may hold in others.
  if (!seen && plan_.runtime() != nullptr && plan_.real_world == nullptr) {
    job.needs.isolation = Isolation::new_processes;
  }
  Reply reply = pool_.run(job);
  if (!reply.outcome.failure && !reply.problem && seen) {
    if (job.may_die && !pool_.deaths().has_seen(*seen)) {
      result_.warnings.insert(pool_.deaths().add({.failure = *seen}));
      return std::nullopt;
    }
    reply.outcome.failure = seen;
  }
  reply = confirmed(pool_, job, std::move(reply));
  rethrow_problem(reply);
  const std::optional<Failure>& failure = reply.outcome.failure;
  if (!failure) return std::nullopt;
  has_hang_ = has_hang_ || failure->is<Hung>();
  Explained explained{.cases = {test_case}, .behind = behind};
  Explainer explainer(plan_, pool_, job, *failure, explained.finding);
  explainer.keep_origin();
  explainer.find_places(context_.settings, context_.elapsed());
  try {
    explainer.explain(shrink, context_.progress_of(plan_.subject.name));
  } catch (const Interrupted&) {
    // What there is of a new finding is kept.
    if (!shrink) throw;
  }
  explained.failure = explainer.failure();
  if (shrink) diagnose_smallest(explained);
  if (explained.finding.smallest != test_case)
    explained.cases.push_back(explained.finding.smallest);
  if (explainer.generic_case()) explained.cases.push_back(*explainer.generic_case());
  return explained;
}

// A later campaign knows a finding by its smallest case, where the cause can look like another.
void Triage::diagnose_smallest(Explained& explained) {
  if (is_about_the_run(explained.failure)) return;
  try {
    const std::optional<Explained> again =
        explain(explained.finding.smallest, explained.behind, false);
    if (!again) return;
    explained.second_signature = again->finding.signature;
    std::ranges::copy(again->cases, std::back_inserter(explained.cases));
  } catch (const Interrupted&) {
    result_.notes.insert("interrupted");
  }
}

// A case that another fault stops, or fails first, does not show that this one has gone.
bool Triage::is_fixed(const FindingRecord& record, const Case& test_case, const Finding* now) {
  if (now == nullptr) return true;
  if (is_about_the_run(now->property) || now->property == record.property) return false;
  if (is_about_the_run(record.property)) return true;
  Job job = job_for(test_case, record.behind);
  job.question.properties = {record.property};
  return !pool_.run(job).outcome.failure;
}

Reach Triage::reach_of(const Explained& explained) {
  const Finding& finding = explained.finding;
  if (is_about_the_run(finding.property) || !finding.only_on_backend.empty()) return {};
  return measure_reach(pool_, explained.cases, job_for({}, explained.behind).question,
                       finding.property);
}

// What shows behind accepted faults is none of them.
bool Triage::can_be(std::size_t finding, const Names& behind) const {
  return behind.empty() || !is_accepted(result_.findings[finding]);
}

std::optional<std::size_t> Triage::find(const Explained& explained) const {
  const Finding& finding = explained.finding;
  for (std::size_t index = 0; index < result_.findings.size(); ++index) {
    const Finding& other = result_.findings[index];
    if (!can_be(index, explained.behind) ||
        !has_same_origin(explained.failure, faults_[index].failure))
      continue;
    const bool same_case = finding.smallest == other.smallest;
    // A rare fault can have several smallest cases, none of which has another's traits.
    const bool same_repair = !finding.repair.empty() && finding.repair == other.repair &&
                             faults_[index].signatures.contains(finding.signature);
    if (same_case || same_repair ||
        std::ranges::any_of(faults_[index].signatures, [&](const std::string& signature) {
          return is_same_fault(finding.signature, finding.smallest, signature, other.smallest) ||
                 is_same_fault(explained.second_signature, finding.smallest, signature,
                               other.smallest);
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
  std::optional<Explained> explained;
  for (int chance = 0; chance < kChances && !explained; ++chance) {
    explained = explain(test_case, record.behind, false);
  }
  const Finding* finding = explained ? &explained->finding : nullptr;
  const bool recurs = finding != nullptr && finding->signature == signatures_in(record).first &&
                      (record.origin.empty() || record.origin == finding->origin);
  if (!recurs && record.fixed.empty() && is_fixed(record, test_case, finding)) {
    result_.campaign->fixed.push_back({.property = record.property,
                                       .cause = record.cause,
                                       .first_seen = record.first_seen,
                                       .case_file = file.path});
    record.fixed = now_in_utc();
    write_case_file(file.path, file.content);
  }
  if (!explained || find(*explained)) return false;
  if (!recurs || !record.fixed.empty()) return true;
  add_known(*explained, file);
  return false;
}

void Triage::add_known(const Explained& explained, CorpusFile& file) {
  FindingRecord& record = *file.content.finding;
  Fault fault{.signatures = {explained.finding.signature, signatures_in(record).second},
              .failure = explained.failure};
  if (!record.accepted.empty()) fault.reach = reach_of(explained);
  // The first release recorded neither. From now on the acceptance is for the fault as it is today.
  if (!record.accepted.empty() && record.covers.empty() && record.origin.empty()) {
    record.covers = fault.reach.wrong;
    record.origin = explained.finding.origin;
    if (access(file.path.parent_path().c_str(), W_OK) == 0)
      write_case_file(file.path, file.content);
  }
  fault.reach.wrong = record.covers;
  fault.reach.wrong.insert(record.behind.begin(), record.behind.end());
  faults_.push_back(std::move(fault));

  Finding& finding = result_.findings.emplace_back(explained.finding);
  finding.case_file = file.path;
  const std::filesystem::path script = std::filesystem::path(file.path).replace_extension(".py");
  if (std::filesystem::exists(script)) finding.script_file = script;
  finding.history = {
      .is_new = false, .first_seen = record.first_seen, .accepted_because = record.accepted};
}

void Triage::recall(const Refuse& refuse) {
  const std::set<std::string> asked = question_for(plan_, context_.settings, true).properties;
  const std::string backend = plan_.real_world != nullptr ? plan_.real_world->backend() : "";
  std::vector<std::pair<Case, Names>> failing_anew;
  for (CorpusFile& file : findings_for(plan_, context_.corpus, refuse)) {
    const FindingRecord& record = *file.content.finding;
    const bool is_judged = context_.settings.properties.empty() || asked.contains(record.property);
    const bool fits =
        backend.empty() || file.content.test_case.world_size() <= plan_.space.world_sizes.back();
    if (!is_judged || !fits ||
        (!record.backend.empty() && record.backend != backend &&
         record.backend != likeness_in_record(plan_)))
      continue;
    if (recall_one(file)) failing_anew.emplace_back(file.content.test_case, record.behind);
  }
  for (const auto& [test_case, behind] : failing_anew) {
    const std::optional<Explained> explained = explain(test_case, behind, true);
    if (explained && !find(*explained)) add_new(*explained, context_.elapsed());
  }
}

void Triage::add_new(const Explained& explained, Seconds found_after) {
  Finding& finding = result_.findings.emplace_back(explained.finding);
  Fault& fault =
      faults_.emplace_back(Fault{.signatures = {finding.signature}, .failure = explained.failure});
  FindingRecord record{.property = finding.property,
                       .cause = finding.cause,
                       .signature = finding.signature,
                       .backend = finding.only_on_backend.empty() ? likeness_in_record(plan_)
                                                                  : finding.only_on_backend,
                       .first_seen = now_in_utc(),
                       .origin = finding.origin,
                       .behind = explained.behind};
  finding.history = {.first_seen = record.first_seen};
  finding.seconds_to_find = found_after.count();
  const std::string& second = explained.second_signature;
  if (!second.empty() && fault.signatures.insert(second).second) {
    record.signature = second + "|" + record.signature;
  }
  try {
    record.covers = reach_of(explained).wrong;
  } catch (const Interrupted&) {
    result_.notes.insert("interrupted");
  }
  save_finding(finding, folder_in_corpus(context_.corpus, plan_.subject.name, true), plan_.subject,
               record);
  context_.on_finding(plan_.subject.name, finding);
}

// To the finding that it belongs to, which may be a new one. Empty if it is none.
std::optional<std::size_t> Triage::trace(const Case& test_case, const Failure& failure,
                                         const Names& behind) {
  const Seconds found_after = context_.elapsed();
  const std::string fingerprint = fingerprint_of(failure);

  const auto symptom = std::ranges::find_if(symptoms_, [&](const Symptom& each) {
    return fingerprint_of(each.failure) == fingerprint && has_same_origin(each.failure, failure) &&
           can_be(each.finding, behind) && has_traits_of(test_case, each.smallest);
  });
  if (symptom != symptoms_.end()) {
    const int hits = ++result_.findings[symptom->finding].history->hits;
    if (is_about_the_run(failure) || !is_due_for_a_look(hits)) return symptom->finding;
    const std::optional<Explained> looked_into = explain(test_case, behind, false, failure);
    if (!looked_into || find(*looked_into)) return symptom->finding;
  }
  if (result_.findings.size() >= kMostFindings &&
      !std::ranges::all_of(result_.findings, is_accepted)) {
    result_.notes.insert(fmt::format("only the first {} findings are told apart", kMostFindings));
    return std::nullopt;
  }

  std::optional<Explained> explained = explain(test_case, behind, true, failure);
  if (!explained) return std::nullopt;
  Finding& finding = explained->finding;
  finding.cases_to_find = std::max(1, result_.cases);
  const std::optional<std::size_t> known = find(*explained);
  symptoms_.push_back(
      {.failure = failure,
       .smallest = has_traits_of(test_case, finding.smallest) ? finding.smallest : test_case,
       .finding = known.value_or(result_.findings.size())});
  if (!known) {
    add_new(*explained, found_after);
    return result_.findings.size() - 1;
  }
  ++result_.findings[*known].history->hits;
  faults_[*known].signatures.insert(finding.signature);
  return known;
}

void Triage::look_behind(const Case& test_case, int step, std::size_t accepted) {
  Reach& reach = faults_[accepted].reach;
  Names behind = reach.wrong;
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    const Finding& other = result_.findings[index];
    if (!is_accepted(other) || !has_traits_of(test_case, other.smallest)) continue;
    behind.insert(faults_[index].reach.wrong.begin(), faults_[index].reach.wrong.end());
  }
  while (!reach.wrong.empty()) {
    const Reply reply = pool_.run(job_for(test_case, behind));
    rethrow_problem(reply);
    const std::optional<Failure>& failure = reply.outcome.failure;
    // Later steps start from the state that is known to be wrong.
    if (!failure || (failure->step > step && result_.findings[accepted].property == "state"))
      return;
    // Other options can bring tensors that the accepted case does not have, and so never showed.
    const bool is_same_fault_there = failure->is<Mismatch>() &&
                                     failure->property == result_.findings[accepted].property &&
                                     !reach.compared.contains(failure->tensor);
    if (!is_same_fault_there || !behind.insert(failure->tensor).second) {
      trace(test_case, *failure, behind);
      return;
    }
    reach.wrong.insert(failure->tensor);
  }
}

void Triage::take(const Case& test_case, const Failure& failure) {
  const std::optional<std::size_t> finding = trace(test_case, failure, {});
  if (finding && is_accepted(result_.findings[*finding]))
    look_behind(test_case, failure.step, *finding);
}

}  // namespace rankcheck
