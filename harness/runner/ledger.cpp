#include "harness/runner/ledger.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/base/interrupt.h"
#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/oracle/property.h"
#include "harness/plan/mesh_space.h"
#include "harness/report/verdict.h"
#include "harness/report/words/calls.h"
#include "harness/runner/learning.h"
#include "harness/store/target.h"

namespace rankcheck {
namespace {

// Messages that hold a case's sizes could otherwise grow without end.
constexpr std::size_t kMostDistinctMessages = 32;

void insert_some(std::set<std::string>& kept, const std::set<std::string>& more) {
  for (const std::string& message : more) {
    if (kept.size() < kMostDistinctMessages) kept.insert(message);
  }
}

void count_sizes(const Case& test_case, Coverage& coverage) {
  for (const std::string& axis : test_case.axes) {
    coverage.axis_sizes[axis].insert(test_case.size_of_axis(axis));
  }
  coverage.most_steps = std::max<int>(coverage.most_steps, std::ssize(test_case.steps));
  for (const Step& step : test_case.steps) {
    coverage.most_rows = std::max(coverage.most_rows, total_rows(step.rows));
    coverage.most_rows_on_a_rank =
        std::max(coverage.most_rows_on_a_rank, std::ranges::max(step.rows));
  }
}

}  // namespace

SubjectResult unchecked(const Subject& subject, const Ruling& ruling) {
  SubjectResult result{.name = subject.name,
                       .place = subject.place,
                       .target = portable_target(subject.target),
                       .tallies = {.bound = ruling}};
  conclude(result);
  return result;
}

Ledger::Ledger(const Plan& plan, const Settings& settings)
    : result{.name = plan.subject.name,
             .reference = plan.describe_reference(),
             .skipped = plan.subject.declaration.skip,
             .place = plan.subject.place,
             .target = portable_target(plan.subject.target),
             .tallies = {.strict = settings.strict,
                         .wants_several_ranks = plan.space.world_sizes.back() > 1,
                         .is_own_reference = plan.is_own_reference(),
                         .chosen_properties = settings.properties,
                         .counted = true}},
      plan_(plan) {
  for (const auto& [pattern, factor] : plan.subject.declaration.scales) {
    result.tallies.scale_patterns.push_back(pattern);
  }
  for (const int ranks :
       plan.signature().mesh.empty() ? std::span<const int>() : plan.space.usual_world_sizes()) {
    for (const Mesh& mesh : meshes_of(plan.space, ranks)) {
      for (const auto& [axis, size] : mesh) {
        if (size > 1) result.tallies.wanted_axes.insert(axis);
      }
    }
  }
  result.tallies.replicated_patterns = plan.subject.declaration.replicated;
  for (const Input& input : plan.signature().inputs)
    result.tallies.input_names.push_back(input.name);
}

bool Ledger::has_error() const {
  return cannot_run_ || (result.tallies.bound && result.tallies.bound->verdict == Verdict::error);
}

void Ledger::warn(const std::set<std::string>& warnings) {
  insert_some(result.warnings, warnings);
}

void Ledger::unless_stopped(const std::function<void()>& step) {
  if (is_interrupted() || has_error()) return;
  try {
    step();
  } catch (const Interrupted&) {
    result.notes.insert("interrupted");
  } catch (const CannotRunHere& error) {
    cannot_run_ = true;
    result.tallies.bound = {
        .verdict = Verdict::inconclusive,
        .reason = fmt::format("It cannot be checked here: {}. Use --device cuda on a GPU.",
                              error.what())};
  } catch (const ReferenceError& error) {
    result.tallies.bound = blaming_reference(result.tallies, error.what());
  } catch (const UsageError& error) {
    result.tallies.bound = {.verdict = Verdict::error, .reason = capitalised(error.what())};
  }
}

void Ledger::record(const Case& test_case, const Outcome& outcome) {
  Tally& tally = result.coverage.dtypes[test_case.dtype];
  ++tally.cases;
  Tallies& tallies = result.tallies;
  warn(outcome.warnings);
  for (const CallWarning& warning : outcome.call_warnings) {
    const std::string text = describe(warning);
    warn({text});
    if (result.warnings.contains(text)) result.warning_topics.emplace(text, warning.problem);
  }
  insert_some(result.notes, outcome.notes);
  if (const std::optional<std::string>& reason = outcome.discarded_because) {
    ++tally.discarded;
    if (tallies.discards.size() < kMostDistinctMessages || tallies.discards.contains(*reason)) {
      ++tallies.discards[*reason];
    }
    return;
  }
  if (outcome.inconclusive) ++tally.inconclusive;
  if (!outcome.inconclusive && test_case.world_size() > 1)
    tallies.conclusive_on_several_ranks = true;
  if (outcome.unmeasured_because)
    tallies.unmeasured.emplace(test_case.dtype, *outcome.unmeasured_because);
  result.coverage.world_sizes.insert(test_case.world_size());
  ++result.coverage.cases_by_world_size_and_dtype[{test_case.world_size(), test_case.dtype}];
  for (const std::string& property : outcome.judged) ++result.coverage.properties[property];
  for (const auto& [property, reason] : outcome.unjudged) {
    ++tallies.unjudged[property];
    tallies.unjudged_because.emplace(property, reason);
  }
  count_sizes(test_case, result.coverage);
  tallies.tensors.insert(outcome.tensors.begin(), outcome.tensors.end());
  tallies.communicated = tallies.communicated || outcome.communicated;
  saw_uneven_ = saw_uneven_ || has_uneven_pieces(plan_.signature(), test_case);
  saw_empty_ = saw_empty_ || has_empty_piece(plan_.signature(), test_case);
  saw_groups_ = saw_groups_ || test_case.groups() > 1;
}

void Ledger::list_what_was_not_tried() {
  std::vector<std::string>& missing = result.coverage.not_tried;
  const std::set<int>& sizes = result.coverage.world_sizes;
  if (sizes.upper_bound(1) == sizes.end()) missing.emplace_back("more than one rank");
  for (const auto& [axis, along] : result.coverage.axis_sizes) {
    if (*along.rbegin() == 1) missing.push_back(fmt::format("{} above 1", axis));
  }
  if (!saw_uneven_) missing.emplace_back("uneven shards");
  if (!saw_empty_) missing.emplace_back("empty ranks");
  if (!saw_groups_ && plan_.signature().takes_subgroups) missing.emplace_back("subgroups");
  if (result.coverage.most_steps < plan_.space.max_steps) {
    missing.push_back(fmt::format("runs of {} steps", plan_.space.max_steps));
  }
  for (const Dtype dtype : {Dtype::float64, Dtype::float32, Dtype::float16, Dtype::bfloat16}) {
    const auto tally = result.coverage.dtypes.find(dtype);
    if (tally == result.coverage.dtypes.end() || tally->second.discarded == tally->second.cases) {
      missing.push_back(name_of(dtype));
    }
  }
}

void Ledger::close(bool cut_short) {
  result.notes.merge(notes_on(*plan_.habits));
  list_what_was_not_tried();
  conclude(result);
  // What other shards have judged does not make up for a share that was left undone.
  if (cut_short && result.verdict == Verdict::inconclusive) {
    result.tallies.bound = {.verdict = result.verdict, .reason = result.reason};
  }
}

}  // namespace rankcheck
