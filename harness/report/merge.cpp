#include "harness/report/merge.h"

#include <algorithm>
#include <array>
#include <map>
#include "harness/base/text.h"
#include "harness/report/verdict.h"
#include "harness/search/fault.h"
#include "harness/store/target.h"

namespace rankcheck {
namespace {

// Adds each item to the list, or with `join` to the one there that is the same.
template <typename Item, typename Same, typename Join>
void unite(std::vector<Item>& list, const std::vector<Item>& more, const Same& same,
           const Join& join) {
  const auto known = std::ssize(list);
  for (const Item& item : more) {
    const auto twin = std::find_if(list.begin(), list.begin() + known,
                                   [&](const Item& other) { return same(other, item); });
    if (twin == list.begin() + known) {
      list.push_back(item);
    } else {
      join(*twin, item);
    }
  }
}

template <typename Item, typename Same = std::equal_to<>>
void unite(std::vector<Item>& list, const std::vector<Item>& more, const Same& same = {}) {
  unite(list, more, same, [](Item&, const Item&) {});
}

template <typename Key>
void add_counts(std::map<Key, int>& counts, const std::map<Key, int>& more) {
  for (const auto& [key, count] : more) counts[key] += count;
}

template <typename Container>
void insert_all(Container& kept, const Container& more) {
  kept.insert(more.begin(), more.end());
}

void add_coverage(Coverage& coverage, const Coverage& more) {
  insert_all(coverage.world_sizes, more.world_sizes);
  add_counts(coverage.cases_by_world_size_and_dtype, more.cases_by_world_size_and_dtype);
  add_counts(coverage.properties, more.properties);
  for (const auto& [axis, sizes] : more.axis_sizes) insert_all(coverage.axis_sizes[axis], sizes);
  coverage.most_rows_on_a_rank = std::max(coverage.most_rows_on_a_rank, more.most_rows_on_a_rank);
  coverage.most_rows = std::max(coverage.most_rows, more.most_rows);
  coverage.most_steps = std::max(coverage.most_steps, more.most_steps);
  for (const auto& [dtype, tally] : more.dtypes) {
    coverage.dtypes[dtype].cases += tally.cases;
    coverage.dtypes[dtype].inconclusive += tally.inconclusive;
    coverage.dtypes[dtype].discarded += tally.discarded;
  }
  std::erase_if(coverage.not_tried,
                [&](const auto& item) { return !has_item(more.not_tried, item); });
}

void add_tallies(Tallies& tallies, const Tallies& more) {
  tallies.counted = tallies.counted && more.counted;
  tallies.strict = tallies.strict || more.strict;
  tallies.conclusive_on_several_ranks |= more.conclusive_on_several_ranks;
  tallies.communicated |= more.communicated;
  tallies.min_score = std::max(tallies.min_score, more.min_score);
  insert_all(tallies.tensors, more.tensors);
  insert_all(tallies.unmeasured, more.unmeasured);
  insert_all(tallies.derived_remarks, more.derived_remarks);
  add_counts(tallies.discards, more.discards);
  add_counts(tallies.unjudged, more.unjudged);
  insert_all(tallies.unjudged_because, more.unjudged_because);
  if (more.bound) tallies.bound = worse_of(tallies.bound.value_or(Ruling()), *more.bound);
}

// An acceptance in one shard's corpus says nothing for a finding of another's.
bool is_same_finding(const Finding& a, const Finding& b) {
  if (is_accepted(a) != is_accepted(b) || a.origin != b.origin) return false;
  return (a.smallest == b.smallest && a.property == b.property) ||
         is_same_fault(a.signature, a.smallest, b.signature, b.smallest);
}

void join_findings(Finding& finding, const Finding& other) {
  if (!finding.history || !other.history) return;
  const int hits = finding.history->hits + other.history->hits;
  // Shards that share a folder know what the others found a moment before.
  if (!finding.history->is_new && other.history->is_new) finding = other;
  finding.history->hits = hits;
}

// Each shard's counts at each moment, added up. Features and corpora overlap, so the largest
// stands.
std::vector<Milestone> merged_progress(const std::vector<Milestone>& one,
                                       const std::vector<Milestone>& other) {
  const std::array lists{&one, &other};
  std::array<std::size_t, 2> taken{};
  std::vector<Milestone> merged;
  while (taken[0] < one.size() || taken[1] < other.size()) {
    const bool second = taken[0] == one.size() || (taken[1] < other.size() &&
                                                   other[taken[1]].seconds < one[taken[0]].seconds);
    const std::size_t own = second ? 1 : 0;
    Milestone& at = merged.emplace_back((*lists[own])[taken[own]++]);
    if (taken[1 - own] == 0) continue;
    const Milestone& latest = (*lists[1 - own])[taken[1 - own] - 1];
    at.cases += latest.cases;
    at.features = std::max(at.features, latest.features);
    at.corpus = std::max(at.corpus, latest.corpus);
  }
  return merged;
}

void add_mutation(MutationResult& mutation, const MutationResult& more) {
  mutation.untried += more.untried;
  mutation.fixed_test_holds |= more.fixed_test_holds;
  unite(mutation.killers, more.killers);
  unite(
      mutation.mutants, more.mutants, [](const auto& a, const auto& b) { return a.id == b.id; },
      [](MutantResult& kept, const MutantResult& other) {
        if (other.status == MutantStatus::survived) kept = other;
      });
}

void add_campaign(CampaignResult& campaign, const CampaignResult& more) {
  unite(campaign.fixed, more.fixed, [](const FixedFinding& a, const FixedFinding& b) {
    return a.property == b.property && a.cause == b.cause && a.first_seen == b.first_seen;
  });
  campaign.progress = merged_progress(campaign.progress, more.progress);
}

void add_result(SubjectResult& result, const SubjectResult& more) {
  result.cases += more.cases;
  result.replayed += more.replayed;
  result.seconds += more.seconds;
  insert_all(result.warnings, more.warnings);
  insert_all(result.warning_topics, more.warning_topics);
  insert_all(result.notes, more.notes);
  add_coverage(result.coverage, more.coverage);
  add_tallies(result.tallies, more.tallies);
  unite(result.findings, more.findings, is_same_finding, join_findings);
  if (more.mutation) {
    add_mutation(result.mutation ? *result.mutation : result.mutation.emplace(), *more.mutation);
  }
  if (more.campaign) {
    add_campaign(result.campaign ? *result.campaign : result.campaign.emplace(), *more.campaign);
  }
}

// Tallies that do not add up leave only the verdicts, of which the worse stands.
void add_verdict(SubjectResult& result, const SubjectResult& more) {
  const Ruling worse = worse_of({result.verdict, result.reason}, {more.verdict, more.reason});
  add_result(result, more);
  result.tallies.counted = false;
  result.tallies.bound = worse;
  conclude(result);
}

void add_shard(SubjectResult& result, const SubjectResult& more) {
  if (!result.tallies.counted || !more.tallies.counted) {
    add_verdict(result, more);
    return;
  }
  add_result(result, more);
  conclude(result);
}

// Shards may have their checkouts in different folders, but within a run a label is unique.
bool is_same_in_run(const SubjectResult& a, const SubjectResult& b) {
  return !a.tallies.run.empty() && a.tallies.run == b.tallies.run && a.name == b.name &&
         a.label == b.label;
}

bool is_same_subject(const SubjectResult& a, const SubjectResult& b) {
  const bool of_one_run = !a.tallies.run.empty() && a.tallies.run == b.tallies.run;
  return !of_one_run && a.name == b.name && is_same_target(a.target, b.target);
}

}  // namespace

Report merge_reports(const std::vector<Report>& reports) {
  Report merged{
      .seed = reports.front().seed, .backend = reports.front().backend, .is_merged = true};
  std::vector<SubjectResult> of_each_run;
  for (const Report& report : reports) {
    merged.interrupted |= report.interrupted;
    merged.shards.insert(merged.shards.end(), report.shards.begin(), report.shards.end());
    unite(merged.refusals, report.refusals);
    unite(of_each_run, report.subjects, is_same_in_run, add_shard);
  }
  for (const SubjectResult& result : of_each_run) {
    unite(merged.subjects, {result}, is_same_subject, add_verdict);
  }
  tell_apart(merged.subjects);
  return merged;
}

}  // namespace rankcheck
