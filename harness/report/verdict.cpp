#include "harness/report/verdict.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>
#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

Ruling inconclusive(std::string reason) {
  return {.verdict = Verdict::inconclusive, .reason = std::move(reason)};
}

bool ran_on_several_ranks(const SubjectResult& result) {
  const std::set<int>& sizes = result.coverage.world_sizes;
  return sizes.upper_bound(1) != sizes.end();
}

std::string count_discards(const SubjectResult& result) {
  const Tally total = result.coverage.total();
  const auto commonest = std::ranges::max_element(result.tallies.discards, {},
                                                  [](const auto& entry) { return entry.second; });
  return fmt::format("{} (on {} of {})", commonest->first, total.discarded,
                     counted(total.cases, "case"));
}

// A pattern that matches nothing is a typing error, which would otherwise pass unseen.
std::optional<Ruling> find_idle_pattern(const SubjectResult& result) {
  constexpr int kEnoughToSeeEveryTensor = 20;
  const Tallies& tallies = result.tallies;
  if (tallies.tensors.empty() || result.cases < kEnoughToSeeEveryTensor) return std::nullopt;
  std::optional<Ruling> ruling;
  const auto check = [&](std::string_view keyword, const std::string& pattern, const auto& names) {
    if (std::ranges::any_of(names, [&](const auto& name) { return glob_matches(pattern, name); })) {
      return;
    }
    ruling = {.verdict = Verdict::error,
              .reason = fmt::format("Its {} names '{}', which matches nothing; write one of {}",
                                    keyword, pattern, fmt::join(names, ", "))};
  };
  for (const std::string& pattern : tallies.scale_patterns)
    check("scales", pattern, tallies.tensors);
  for (const std::string& pattern : tallies.replicated_patterns) {
    check("replicated", pattern, tallies.tensors);
  }
  std::vector<std::string> skippable = property_names();
  skippable.insert(skippable.end(), tallies.tensors.begin(), tallies.tensors.end());
  for (const std::string& input : tallies.input_names) {
    if (!has_item(skippable, input)) skippable.push_back(input);
  }
  for (const std::string& pattern : result.skipped) check("skip", pattern, skippable);
  return ruling;
}

// Fewer cases than this can be mostly unlucky.
constexpr int kEnoughToTell = 8;

int times_judged(const SubjectResult& result, const std::string& property) {
  const auto found = result.coverage.properties.find(property);
  return found == result.coverage.properties.end() ? 0 : found->second;
}

std::string count_unjudged(const SubjectResult& result, const std::string& property) {
  return fmt::format("{} could not be judged on {}, since {}", property,
                     counted(result.tallies.unjudged.at(property), "case"),
                     result.tallies.unjudged_because.at(property));
}

// A property or a dtype that was mostly not judged must not just drop out of a pass.
std::optional<Ruling> find_gap(const SubjectResult& result) {
  for (const auto& [property, cases] : result.tallies.unjudged) {
    const int judged = times_judged(result, property);
    if (cases > judged && (judged == 0 || cases >= kEnoughToTell)) {
      return inconclusive(fmt::format(
          "The property {}.\nTo be judged without it, declare {}.",
          count_unjudged(result, property),
          property == "value" ? "reference=False" : fmt::format("skip=[\"{}\"]", property)));
    }
  }
  std::vector<std::string> vague;
  std::vector<std::string> others;
  for (const auto& [dtype, tally] : result.coverage.dtypes) {
    const int judged = tally.cases - tally.discarded;
    const bool is_vague = judged >= kEnoughToTell && 2 * tally.inconclusive > judged;
    (is_vague ? vague : others).push_back(name_of(dtype));
  }
  if (vague.empty()) return std::nullopt;
  return inconclusive(fmt::format(
      "In {}, rounding could hide a fault in most cases. {}", spoken_list(vague),
      others.empty() ? "Declare dims or options on which the result is better conditioned."
                     : fmt::format("To be judged without, declare dtypes=[\"{}\"].",
                                   fmt::join(others, "\", \""))));
}

Ruling rule_on_coverage(const SubjectResult& result) {
  const Tallies& tallies = result.tallies;
  const Tally total = result.coverage.total();
  if (tallies.bound && tallies.bound->verdict == Verdict::inconclusive) return *tallies.bound;
  if (total.cases == 0) return inconclusive("No case was run to its end.");
  const auto was_judged = [&](const std::string& property) {
    return result.coverage.properties.contains(property);
  };
  if (!tallies.chosen_properties.empty() &&
      std::ranges::none_of(tallies.chosen_properties, was_judged)) {
    return inconclusive("None of the chosen properties applies to these cases.");
  }
  // Below the most precise dtype, noise may well trip a reference's check of its own inputs.
  if (const auto found = tallies.unmeasured.find(result.coverage.dtypes.begin()->first);
      found != tallies.unmeasured.end()) {
    return inconclusive(fmt::format(
        "It differs from the reference, and rounding cannot be ruled out: whenever its ops are "
        "rounded differently, the reference {}\nIf that is a check for exact equality, remove it.",
        found->second));
  }
  if (total.cases == total.inconclusive + total.discarded) {
    return inconclusive("Rounding could hide a fault in every case. Add float64 or more cases.");
  }
  for (const auto& [axis, sizes] : result.coverage.axis_sizes) {
    if (!tallies.searched || *sizes.rbegin() > 1 || !tallies.wanted_axes.contains(axis)) continue;
    return inconclusive(
        fmt::format("It was judged with {0} = 1 only, so nothing along that axis was checked. Give "
                    "it more time "
                    "or more cases, or sizes that {0} can split.",
                    axis));
  }
  if (tallies.conclusive_on_several_ranks) {
    return tallies.searched ? find_gap(result).value_or(Ruling()) : Ruling();
  }
  if (ran_on_several_ranks(result)) {
    return inconclusive(
        "Rounding could hide a fault in every case with several ranks. Add float64 or more cases.");
  }
  if (!tallies.searched || !tallies.wants_several_ranks) return {};
  return inconclusive(
      "It was judged on one rank only, so nothing distributed was checked. Give it more time or "
      "more cases.");
}

Ruling rule_on_mutants(const MutationResult& mutation, const Tallies& tallies) {
  const std::optional<double> score = mutation.score();
  const int survivors = mutation.count(MutantStatus::survived);
  if (!score) {
    if (mutation.untried > 0) return inconclusive("No mutant was judged in the time.");
    if (!mutation.mutants.empty() || tallies.only_mutants == "*") {
      return inconclusive("It has no mutant that changes its results.");
    }
    return inconclusive(
        fmt::format("No mutant's id matches {}; --json lists them.", tallies.only_mutants));
  }
  if (*score < tallies.min_score) {
    std::string reason = fmt::format("The check misses {}.", counted(survivors, "mutant"));
    if (tallies.min_score < 1) {
      reason += fmt::format(" The score is below {:g}%.", 100 * tallies.min_score);
    }
    return {.verdict = Verdict::fail, .reason = reason};
  }
  const double killed = mutation.count(MutantStatus::killed);
  if (killed / (killed + survivors + mutation.untried) >= tallies.min_score) return {};
  return inconclusive(
      "Too many mutants were not tried for the score to be sure; give it more time.");
}

void add_derived_remarks(SubjectResult& result) {
  Tallies& tallies = result.tallies;
  const auto add = [&](std::set<std::string>& remarks, const std::string& text) {
    remarks.insert(*tallies.derived_remarks.insert(text).first);
  };
  if (!tallies.discards.empty()) {
    add(result.notes, "discarded where the reference " + count_discards(result));
  }
  for (const auto& [property, cases] : tallies.unjudged) {
    add(result.notes, count_unjudged(result, property));
  }
  // On a mesh the layouts say whether any call is needed.
  if (tallies.searched && !tallies.communicated && ran_on_several_ranks(result) &&
      result.coverage.axis_sizes.empty()) {
    add(result.warnings,
        "it never communicates, so nothing distributed was checked. That is right only for a loss "
        "that treats each row by itself");
  }
}

Ruling rule_on(SubjectResult& result) {
  const Tallies& tallies = result.tallies;
  if (tallies.bound && tallies.bound->verdict == Verdict::error) return *tallies.bound;
  const bool is_whole_search = tallies.counted && tallies.searched;
  if (const auto idle = is_whole_search ? find_idle_pattern(result) : std::nullopt) return *idle;
  if (!std::ranges::all_of(result.findings, is_accepted)) return {.verdict = Verdict::fail};
  Ruling ruling;
  if (tallies.counted) {
    if (is_whole_search && is_mostly_discarded(result)) {
      return blaming_reference(tallies, count_discards(result));
    }
    add_derived_remarks(result);
    ruling = rule_on_coverage(result);
  }
  if (ruling.verdict != Verdict::pass) return ruling;
  if (tallies.strict && !result.warnings.empty()) {
    return {.verdict = Verdict::fail, .reason = "It has warnings, and --strict is on."};
  }
  return tallies.counted && result.mutation ? rule_on_mutants(*result.mutation, tallies) : ruling;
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

void conclude(SubjectResult& result) {
  if (result.tallies.counted) {
    for (const std::string& remark : std::exchange(result.tallies.derived_remarks, {})) {
      result.notes.erase(remark);
      result.warnings.erase(remark);
    }
  }
  const Ruling ruling = worse_of(rule_on(result), result.tallies.bound.value_or(Ruling()));
  result.verdict = ruling.verdict;
  result.reason = ruling.reason;
}

Ruling worse_of(const Ruling& one, const Ruling& other) {
  constexpr std::array kFromBest{Verdict::pass, Verdict::inconclusive, Verdict::fail,
                                 Verdict::error};
  return std::ranges::find(kFromBest, other.verdict) > std::ranges::find(kFromBest, one.verdict)
             ? other
             : one;
}

Ruling blaming_reference(const Tallies& tallies, const std::string& problem) {
  const bool itself = tallies.is_own_reference;
  return {
      .verdict = Verdict::error,
      .reason = fmt::format(
          "The reference{} {}\n{}", itself ? ", which is the subject on one rank," : "", problem,
          itself ? "Nothing can be judged against that. Mend it, or declare a reference=."
                 : "This is the reference's problem; it says nothing about the subject.")};
}

// A dtype that the subject cannot take at all has its own warning, and leaves the others valid.
bool is_mostly_discarded(const SubjectResult& result) {
  return !result.tallies.discards.empty() &&
         std::ranges::all_of(result.coverage.dtypes, [](const auto& entry) {
           return 2 * entry.second.discarded > entry.second.cases;
         });
}

bool is_accepted(const Finding& finding) {
  return finding.history && !finding.history->accepted_because.empty();
}

}  // namespace rankcheck
