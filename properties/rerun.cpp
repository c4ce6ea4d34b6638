#include "properties/rerun.h"

#include <algorithm>
#include <cmath>

namespace rankcheck {
namespace {

double difference_between_runs(const Array& first, const Array& second) {
  return has_nan(first) && has_nan(second) ? 0 : max_difference(first.data, second.data);
}

}  // namespace

std::optional<RunsDiffer> differs_on_rerun(Trial& trial, std::uint32_t schedule, int random_state) {
  const Run run = trial.rerun(schedule, random_state);
  if (run.failure) return RunsDiffer{.in_completing = true};
  const Quantities again = trial.reduce(run);
  const std::vector<Quantity>& first = trial.got().all;
  if (again.all.size() != first.size()) return RunsDiffer();
  for (std::size_t i = 0; i < first.size(); ++i) {
    const Quantity* expected = trial.reference().quantities().counterpart_of(first[i]);
    const double difference = difference_between_runs(first[i].value, again.all[i].value);
    if (expected == nullptr || difference == 0) continue;
    trial.settle();
    // Each of the two runs may be a whole tolerance off, in opposite directions.
    if (difference > 2 * trial.tolerance().of(*expected)) return RunsDiffer{.tensor = first[i].key};
  }
  return std::nullopt;
}

}  // namespace rankcheck
