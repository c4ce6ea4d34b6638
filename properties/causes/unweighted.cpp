#include <fmt/format.h>

#include <numeric>

#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "properties/causes/evidence.h"

namespace rankcheck {
namespace {

// Weighting each rank's loss by its share of the rows gives the right one.
bool weights_mend_it(const Witness& witness) {
  Trial& trial = *witness.trial;
  const Comparison* mismatch = mismatch_behind(witness.failure, trial);
  if (mismatch == nullptr || !is_value_or_gradient(mismatch->expected->key.kind)) return false;
  const QuantityKey& key = mismatch->expected->key;
  // A row's gradient has a part from every rank's loss, so it has no one weight.
  if (key.kind == Kind::output || mismatch->got->by_row) return false;
  const std::vector<int>& rows = trial.test_case.steps[key.step].rows;
  Run weighted = trial.subject();
  for (std::size_t rank = 0; rank < rows.size(); ++rank) {
    const double weight = static_cast<double>(rows[rank] * rows.size()) / total_rows(rows);
    StepRecord& record = weighted.ranks[rank].steps[key.step];
    for (auto& [name, term] : record.terms) term *= weight;
    for (auto& [name, gradient] : record.gradients) gradient = scaled(gradient, weight);
  }
  const Quantities reduced = trial.reduce(weighted);
  const Quantity* mended = reduced.find(key);
  return mended != nullptr &&
         max_difference(mended->value->data, mismatch->expected->value->data) <=
             slack_for(*mismatch, trial);
}

// Repeats each rank's rows until all ranks have equally many. A mean over all of those rows is
// the plain mean of the ranks' means.
std::optional<Case> with_rows_repeated(const Case& test_case) {
  constexpr int kMostRows = 1024;
  Case repeated = test_case;
  for (Step& step : repeated.steps) {
    int each = 1;
    for (const int rows : step.rows) {
      each = std::lcm(each, rows);
      if (each == 0 || each * test_case.world_size() > kMostRows) return std::nullopt;
    }
    std::vector<int> ids;
    for (int rank = 0; rank < test_case.world_size(); ++rank) {
      const int first = first_row(step.rows, rank);
      for (int row = 0; row < each; ++row) ids.push_back(step.ids[first + (row % step.rows[rank])]);
    }
    step.ids = ids;
    step.rows.assign(step.rows.size(), each);
  }
  return repeated;
}

bool equals_mean_of_means(const Witness& witness) {
  const std::optional<Case> repeated = with_rows_repeated(witness.test_case());
  if (!repeated || !witness.trial->plan.signature().row_dim.empty()) return false;
  Trial trial(witness.trial->plan, *repeated);
  Quantities model = trial.reference().quantities();
  const Comparison* mismatch = mismatch_behind(witness.failure, *witness.trial);
  for (Quantity& quantity : model.all) {
    if (mismatch != nullptr) quantity.rank = mismatch->got->rank;
    if (quantity.key.kind != Kind::output || !quantity.by_row) continue;
    const int step = quantity.key.step;
    const std::vector<int>& rows = witness.test_case().steps[step].rows;
    Array own_rows;
    for (int rank = 0; rank < std::ssize(rows); ++rank) {
      const int first = first_row(repeated->steps[step].rows, rank);
      append_rows(own_rows, slice_rows(quantity.value, first, rows[rank]));
    }
    quantity.value = own_rows;
  }
  return explains(witness, model);
}

std::optional<Diagnosis> establish_unweighted(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const Case& test_case = anchor.test_case();
  if (!is_uneven(test_case) || sole_axis(test_case) != kDataAxis) return std::nullopt;
  if (!weights_mend_it(anchor) && !equals_mean_of_means(anchor)) return std::nullopt;
  return Diagnosis{.message = fmt::format(
                       "{} comes from the plain mean of the ranks' own means, so the rows of a "
                       "small shard count for more.\nWeight each rank's mean by its share: its "
                       "rows times W over all rows.",
                       capitalised(wrong_tensor_of(anchor)))};
}

const bool kUnweightedRegistered =
    register_cause({.name = "unweighted", .order = 60, .establish = establish_unweighted});

}  // namespace
}  // namespace rankcheck
