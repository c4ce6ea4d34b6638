#include "harness/runner/ledger.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/oracle/property.h"
#include "harness/base/interrupt.h"
#include "harness/base/text.h"

namespace rankcheck {
namespace {

// Messages that hold a case's sizes could otherwise grow without end.
constexpr std::size_t kMostDistinctMessages = 32;

void insert_some(std::set<std::string>& kept, const std::set<std::string>& more) {
  for (const std::string& message : more) {
    if (kept.size() < kMostDistinctMessages) kept.insert(message);
  }
}

}  // namespace

Tally Coverage::total() const {
  Tally sum;
  for (const auto& [dtype, tally] : dtypes) {
    sum.cases += tally.cases;
    sum.inconclusive += tally.inconclusive;
    sum.discarded += tally.discarded;
  }
  return sum;
}

Ledger::Ledger(const Plan& plan, const Settings& settings)
    : result{.name = plan.subject.name,
             .reference = plan.describe_reference(),
             .skipped = plan.subject.declaration.skip,
             .place = plan.subject.place},
      plan_(plan),
      settings_(settings) {}

void Ledger::unless_stopped(const std::function<void()>& step) {
  if (is_interrupted() || has_error()) return;
  try {
    step();
  } catch (const Interrupted&) {
    result.notes.insert("interrupted");
  } catch (const ReferenceError& error) {
    blame_reference(error.what());
  } catch (const UsageError& error) {
    blame_usage(error.what());
  }
}

void Ledger::record(const Case& test_case, const Outcome& outcome) {
  Tally& tally = result.coverage.dtypes[test_case.dtype];
  ++tally.cases;
  insert_some(result.warnings, outcome.warnings);
  insert_some(result.notes, outcome.notes);
  if (const std::optional<std::string>& reason = outcome.discarded_because) {
    ++tally.discarded;
    if (discards_.size() < kMostDistinctMessages || discards_.contains(*reason)) {
      ++discards_[*reason];
    }
    return;
  }
  if (outcome.inconclusive) ++tally.inconclusive;
  if (!outcome.inconclusive && test_case.world_size() > 1) judged_several_ranks_ = true;
  if (outcome.unmeasured_because) unmeasured_.emplace(test_case.dtype, *outcome.unmeasured_because);
  result.coverage.world_sizes.insert(test_case.world_size());
  ++result.coverage.cases_by_world_size_and_dtype[{test_case.world_size(), test_case.dtype}];
  for (const std::string& property : outcome.judged) ++result.coverage.properties[property];
  tensors_.insert(outcome.tensors.begin(), outcome.tensors.end());
  communicated_ = communicated_ || outcome.communicated;
  saw_uneven_ = saw_uneven_ || is_uneven(test_case);
  saw_empty_ = saw_empty_ || has_empty_rank(test_case);
  saw_groups_ = saw_groups_ || test_case.groups() > 1;
}

// A dtype that the subject cannot take at all has its own warning, and leaves the others valid.
bool Ledger::is_mostly_discarded() const {
  return !discards_.empty() && std::ranges::all_of(result.coverage.dtypes, [](const auto& entry) {
    return 2 * entry.second.discarded > entry.second.cases;
  });
}

std::string Ledger::commonest_discard() const {
  return std::ranges::max_element(discards_, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

void Ledger::blame_usage(const std::string& message) {
  result.verdict = Verdict::error;
  result.reason = capitalised(message);
}

void Ledger::blame_reference(const std::string& problem) {
  const bool itself = plan_.reference_kind == Plan::Reference::itself;
  blame_usage(fmt::format(
      "the reference{} {}\n{}", itself ? ", which is the subject on one rank," : "", problem,
      itself ? "Nothing can be judged against that. Mend it, or declare a reference=."
             : "This is the reference's problem; it says nothing about the subject."));
}

// A pattern that matches nothing is a typing error, which would otherwise pass unseen.
void Ledger::check_patterns() {
  constexpr int kEnoughToSeeEveryTensor = 20;
  if (tensors_.empty() || result.cases < kEnoughToSeeEveryTensor) return;
  const auto check = [&](std::string_view keyword, const std::string& pattern, const auto& names) {
    if (std::ranges::any_of(names, [&](const auto& name) { return glob_matches(pattern, name); })) {
      return;
    }
    blame_usage(fmt::format("its {} names '{}', which matches nothing; write one of {}", keyword,
                            pattern, fmt::join(names, ", ")));
  };
  for (const auto& scale : plan_.subject.declaration.scales) check("scales", scale.first, tensors_);
  std::vector<std::string> skippable = property_names();
  skippable.insert(skippable.end(), tensors_.begin(), tensors_.end());
  for (const Input& input : plan_.signature().inputs) {
    if (!has_item(skippable, input.name)) skippable.push_back(input.name);
  }
  for (const std::string& pattern : plan_.subject.declaration.skip) {
    check("skip", pattern, skippable);
  }
}

void Ledger::list_what_was_not_tried() {
  std::vector<std::string>& missing = result.coverage.not_tried;
  const std::set<int>& sizes = result.coverage.world_sizes;
  if (sizes.upper_bound(1) == sizes.end()) missing.emplace_back("more than one rank");
  if (!saw_uneven_) missing.emplace_back("uneven shards");
  if (!saw_empty_) missing.emplace_back("empty ranks");
  if (!saw_groups_ && plan_.signature().is_layer()) missing.emplace_back("subgroups");
  for (const Dtype dtype : {Dtype::float64, Dtype::float32, Dtype::float16, Dtype::bfloat16}) {
    const auto tally = result.coverage.dtypes.find(dtype);
    if (tally == result.coverage.dtypes.end() || tally->second.discarded == tally->second.cases) {
      missing.push_back(name_of(dtype));
    }
  }
}

// For a subject without findings.
std::optional<std::string> Ledger::why_no_pass() const {
  const Tally total = result.coverage.total();
  if (total.cases == 0) return "No case was run.";
  const auto was_judged = [&](const std::string& property) {
    return result.coverage.properties.contains(property);
  };
  if (!settings_.properties.empty() && std::ranges::none_of(settings_.properties, was_judged)) {
    return "None of the chosen properties applies to these cases.";
  }
  // Below the most precise dtype, noise may well trip a reference's check of its own inputs.
  if (const auto found = unmeasured_.find(result.coverage.dtypes.begin()->first);
      found != unmeasured_.end()) {
    return fmt::format(
        "It differs from the reference, and rounding cannot be ruled out: whenever its ops are "
        "rounded differently, the reference {}\nIf that is a check for exact equality, remove it.",
        found->second);
  }
  if (total.cases == total.inconclusive + total.discarded) {
    return "Rounding could hide a fault in every case. Add float64 or more cases.";
  }
  const std::set<int>& sizes = result.coverage.world_sizes;
  if (!judged_several_ranks_ && sizes.upper_bound(1) != sizes.end()) {
    return "Rounding could hide a fault in every case with several ranks. Add float64 or more "
           "cases.";
  }
  return std::nullopt;
}

void Ledger::close(bool searched) {
  const Tally total = result.coverage.total();
  list_what_was_not_tried();
  if (searched && !has_error()) check_patterns();
  if (has_error()) return;
  const auto is_accepted = [](const Finding& finding) {
    return finding.history && !finding.history->accepted_because.empty();
  };
  if (!std::ranges::all_of(result.findings, is_accepted)) {
    result.verdict = Verdict::fail;
    return;
  }
  const auto count_discards = [&] {
    return fmt::format("{} (on {} of {})", commonest_discard(), total.discarded,
                       counted(total.cases, "case"));
  };
  if (searched && is_mostly_discarded()) {
    blame_reference(count_discards());
    return;
  }
  if (total.discarded > 0) result.notes.insert("discarded where the reference " + count_discards());
  const std::set<int>& sizes = result.coverage.world_sizes;
  if (searched && !communicated_ && sizes.upper_bound(1) != sizes.end()) {
    result.warnings.insert(
        "it never communicates, so nothing distributed was checked. That is right only for a loss "
        "that treats each row by itself");
  }
  if (const std::optional<std::string> reason = why_no_pass()) {
    result.reason = *reason;
  } else if (settings_.strict && !result.warnings.empty()) {
    result.verdict = Verdict::fail;
    result.reason = "It has warnings, and --strict is on.";
  } else {
    result.verdict = Verdict::pass;
  }
}

}  // namespace rankcheck
