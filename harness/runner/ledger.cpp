#include "harness/runner/ledger.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/oracle/property.h"
#include "harness/runner/interrupt.h"
#include "harness/text.h"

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
    if (!holds(skippable, input.name)) skippable.push_back(input.name);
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
  const bool judged_any =
      settings_.properties.empty() ||
      std::ranges::any_of(settings_.properties, [&](const std::string& property) {
        return result.coverage.properties.contains(property);
      });
  if (total.cases == total.inconclusive + total.discarded || !judged_any) {
    result.reason = total.cases == 0 ? "No case was run."
                    : judged_any
                        ? "Rounding could hide a fault in every case. Add float64 or more cases."
                        : "None of the chosen properties applies to these cases.";
  } else if (settings_.strict && !result.warnings.empty()) {
    result.verdict = Verdict::fail;
    result.reason = "It has warnings, and --strict is on.";
  } else {
    result.verdict = Verdict::pass;
  }
}

}  // namespace rankcheck
