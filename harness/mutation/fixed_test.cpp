#include "harness/mutation/fixed_test.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>
#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/case/shape.h"
#include "harness/oracle/trial.h"
#include "harness/plan/completion.h"
#include "harness/plan/mesh_space.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

constexpr int kRanks = 2;
constexpr int kRows = 4;
constexpr int kDim = 8;
constexpr double kRelative = 1e-3;
constexpr double kAbsolute = 1e-5;  // torch.testing's, for float32.

Case fixed_case(const Space& space) {
  Case test_case{
      .steps = {{.rows =
                     std::vector(nearest(space.world_sizes, kRanks), nearest(space.rows, kRows))}},
      .dtype = has_item(space.dtypes, Dtype::float32) ? Dtype::float32 : space.dtypes.front()};
  for (const auto& [name, domain] : space.dims)
    test_case.dims[name] = std::get<std::int64_t>(nearest(domain, kDim));
  // As a constructor's defaults would have them.
  for (const auto& [name, domain] : space.options) {
    if (!domain.usual.empty()) test_case.options[name] = domain.usual.front();
    if (domain.whole) test_case.options[name] = nearest(domain, 2);
    if (has_item(domain.listed, Option(true))) test_case.options[name] = true;
  }
  number_rows(test_case);
  if (space.signature.mesh.empty()) return completed(test_case, space);
  test_case.axes = space.signature.mesh;
  for (const std::string& axis : test_case.axes) {
    if (axis != kDataAxis) test_case.axis_sizes[axis] = 1;
  }
  const Case before = test_case;
  set_axis(test_case, kDataAxis, 1);
  set_mesh(test_case, meshes_of(space, nearest(space.world_sizes, kRanks)).back());
  fit_to_mesh(space, before, test_case, /*equal=*/true);
  return completed(test_case, space);
}

bool is_close_on_rank_0(const Comparison& comparison, int ranks) {
  if (comparison.expected->key.kind != Kind::gradient || comparison.got->rank.value_or(0) > 0)
    return true;
  const std::vector<double>& got = comparison.got->value->data;
  const std::vector<double>& expected = comparison.expected->value->data;
  const auto seen = std::ssize(expected) / (comparison.got->by_row ? ranks : 1);
  return got.size() == expected.size() &&
         std::equal(got.begin(), got.begin() + seen, expected.begin(),
                    [](double one, double wanted) {
                      return std::abs(one - wanted) <= kAbsolute + (kRelative * std::abs(wanted));
                    });
}

}  // namespace

bool passes_fixed_test(const Plan& plan, const RunOptions& options) {
  Trial trial(plan, fixed_case(plan.declared), Effort::hasty, options);
  try {
    return !trial.subject().failure && !trial.discarded_because() &&
           std::ranges::all_of(trial.comparisons(), [&](const Comparison& each) {
             return is_close_on_rank_0(each, trial.test_case.world_size());
           });
  } catch (const UsageError&) {
    return false;
  }
}

}  // namespace rankcheck
