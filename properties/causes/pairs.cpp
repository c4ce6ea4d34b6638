#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/case/precision.h"
#include "harness/oracle/cause.h"
#include "properties/causes/evidence.h"
#include "properties/pair_map.h"

namespace rankcheck {
namespace {

// Whether the reference sees its embeddings only through their inner products. Only then does the
// gradient on a basis say anything about pairs. A reflection keeps all of those.
bool scores_pairs(Trial& trial) {
  constexpr double kRounding = 1e-9;
  Batch reflected = trial.batch;
  for (const Input& input : trial.plan.signature().inputs) {
    if (!input.is_embedding()) continue;
    Array& rows = reflected.steps.front().inputs.at(input.name);
    Array normals = rows;
    const auto width = static_cast<std::size_t>(rows.shape.back());
    for (std::size_t i = 0; i < normals.data.size(); ++i) {
      normals.data[i] = 1.0 + static_cast<double>(i % width);
    }
    Array in_plane = rows;
    remove_radial_part(in_plane, normals);
    scale(rows, -1);
    add_scaled(rows, in_plane, 2);
  }
  const auto loss_on = [&](const Batch& batch) {
    const Run run =
        run_reference(trial.plan, trial.test_case, batch, {.forward_only = true, .widen = true});
    return run.failure ? std::nan("") : loss_of(run.ranks.front().steps.front());
  };
  const double loss = loss_on(trial.batch);
  return std::abs(loss_on(reflected) - loss) <= kRounding * std::abs(loss);
}

std::optional<PairMap> draw_pairs(const Plan& plan, const Case& test_case) {
  const std::optional<Case> basis = basis_case(plan, test_case);
  if (!basis || !test_case.axes.empty() || plan.signature().output != Signature::Output::loss)
    return std::nullopt;
  Trial on_basis(plan, *basis, Effort::hasty);
  return wrong_pair_map(on_basis);
}

// Some pair that should attract repels, or the reverse.
bool has_flipped_pair(const PairMap& map) {
  return !std::ranges::equal(map.got.data, map.expected.data,
                             [](double got, double expected) { return got * expected >= 0; });
}

std::string count_wrong_pairs(const PairMap& map) {
  return fmt::format(
      "It pairs the wrong rows: {} of the {} pairs of {} and {} attract, repel or are ignored "
      "where they should not.",
      count_wrong_signs(map), map.got.data.size(), map.row_input, map.column_input);
}

std::string restate_pairs(const Witness& witness) {
  const std::optional<PairMap> map = draw_pairs(witness.trial->plan, witness.test_case());
  return map && count_wrong_signs(*map) > 0 ? count_wrong_pairs(*map) : "It pairs the wrong rows.";
}

std::optional<Diagnosis> compare_maps(Investigation& investigation) {
  constexpr double kOneFactor = 1e-4;
  const Witness& anchor = investigation.anchor();
  const std::optional<PairMap> map = draw_pairs(investigation.plan, anchor.test_case());
  if (!map || !all_finite(map->got)) return std::nullopt;
  const bool of_family = investigation.plan.signature().contrastive;
  if (!of_family && !scores_pairs(*anchor.trial)) return std::nullopt;
  // With no communication in backward, the map has gaps even where the pairs are right.
  if (!of_family && anchor.trial->subject().waits_in_backward == 0 && !has_flipped_pair(*map)) {
    return std::nullopt;
  }
  if (count_wrong_signs(*map) > 0 && max_abs(map->got) > 0) {
    return Diagnosis{.figures = count_wrong_pairs(*map),
                     .message =
                         "\nUsual reason: labels or a mask without the offset of earlier "
                         "ranks' rows, or rows that were never gathered."};
  }
  // With the right value, or the same factor on every pair, the pairs are not what is wrong.
  const std::optional<Fit> fit = best_fit(map->got, map->expected);
  if (!fit || fit->residual <= kOneFactor * max_abs(map->got) || value_is_right(*anchor.trial)) {
    return std::nullopt;
  }
  return Diagnosis{
      .message =
          "The right pairs attract and repel, but some count for more than they should.\nUsual "
          "reason: a row is its own negative, or some rows are scored twice."};
}

std::optional<Diagnosis> establish_pairs(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  if (auto difference = compare_maps(investigation)) return difference;
  if (anchor.failure.property != "mask") return std::nullopt;
  return Diagnosis{.message = fmt::format("{} marks other pairs than the reference's.",
                                          capitalised(wrong_tensor_of(anchor)))};
}

const bool kPairsRegistered = register_cause({.name = "pairs",
                                              .order = 90,
                                              .establish = establish_pairs,
                                              .draw = draw_pairs,
                                              .restate = restate_pairs});

}  // namespace
}  // namespace rankcheck
