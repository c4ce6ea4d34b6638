#include "harness/oracle/investigation.h"

#include <algorithm>
#include <utility>

#include "harness/case/shape.h"
#include "harness/oracle/property.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {

Investigation::Investigation(const Plan& investigated, Question question, Witness found)
    : plan(investigated), question_(std::move(question)), found_(found), anchor_(std::move(found)) {
  // One trait can hide behind another, as a large scale does behind a low dtype.
  constexpr int kRounds = 3;
  for (int round = 0; round < kRounds; ++round) {
    const Case before = anchor_.test_case();
    neutralise_anchor();
    if (anchor_.test_case() == before) break;
  }
}

void Investigation::neutralise_anchor() {
  needs_.clear();
  for (const Neutraliser& neutraliser : neutralisers(plan.declared)) {
    Case changed = anchor_.test_case();
    neutraliser.apply(changed, anchor_.failure.step);
    if (changed == anchor_.test_case()) continue;
    fit_edited(plan.declared, anchor_.test_case(), changed);
    if (changed == anchor_.test_case() || is_too_large(changed)) continue;
    if (!plan.declared.contains(changed) && plan.declared.contains(anchor_.test_case())) continue;
    Witness witness;
    const Result result = run_until_it_fails(changed, neutraliser.trait, witness);
    if (result == Result::fails) anchor_ = std::move(witness);
    if (result == Result::holds) needs_[neutraliser.trait].push_back(neutraliser.account);
  }
}

// A case can hold by the luck of its values. And with a wrong value gone, a wrong gradient that
// remains is another failure, unless the found case was merely ill conditioned.
Investigation::Result Investigation::run_until_it_fails(Case test_case, Trait trait,
                                                        Witness& witness) const {
  constexpr int kDraws = 3;
  const bool must_keep_value =
      anchor_.failure.property == "value" && trait != Trait::values && trait != Trait::dtype;
  for (int draw = 0; draw < kDraws; ++draw, ++test_case.seed) {
    const Result result = run(test_case, {}, witness);
    const bool value_is_mended =
        must_keep_value && result == Result::fails && witness.failure.property != "value";
    if (result != Result::holds && !value_is_mended) return result;
  }
  return Result::holds;
}

// Where the failure needs one huge dim, generic sizes for the others would multiply it.
bool Investigation::is_too_large(const Case& test_case) const {
  constexpr double kAlwaysAffordable = 1 << 16;
  return input_elements(plan.signature(), test_case) >
         std::max(kAlwaysAffordable, input_elements(plan.signature(), found_.test_case()));
}

Investigation::Result Investigation::run(const Case& test_case, const RunOptions& options,
                                         Witness& witness) const {
  witness.trial = std::make_shared<Trial>(plan, test_case, Effort::hasty, options);
  const Outcome outcome = evaluate(*witness.trial, question_);
  if (!outcome.failure) {
    return outcome.discarded_because || outcome.inconclusive ? Result::unclear : Result::holds;
  }
  witness.failure = *outcome.failure;
  return is_about_the_run(witness.failure) ? Result::unclear : Result::fails;
}

std::optional<Witness> Investigation::attempt(const Case& test_case,
                                              const RunOptions& options) const {
  Witness witness;
  if (run(test_case, options, witness) != Result::fails) return std::nullopt;
  return witness;
}

bool Investigation::holds_on(const Case& test_case, const RunOptions& options) const {
  Witness witness;
  return run(test_case, options, witness) == Result::holds;
}

const std::vector<Witness>& Investigation::witnesses(bool vary_options) {
  constexpr std::size_t kWanted = 4;
  const auto [entry, is_new] = witnesses_.try_emplace(vary_options, std::vector{anchor_});
  std::vector<Witness>& all = entry->second;
  for (int variant = 0; is_new && variant < kGenericVariants && all.size() < kWanted; ++variant) {
    const Case resized = generic_variant(plan.declared, anchor_.test_case(), variant);
    std::vector candidates{resized};
    if (vary_options) {
      candidates.insert(candidates.begin(), with_other_options(plan.declared, resized, variant));
    }
    for (const Case& candidate : candidates) {
      if (!plan.declared.contains(candidate) || is_too_large(candidate)) continue;
      const std::optional<Witness> witness = attempt(candidate);
      if (!witness || !witness->failure.same_fault_as(anchor_.failure)) continue;
      all.push_back(*witness);
      break;
    }
  }
  return all;
}

}  // namespace rankcheck
