#include "harness/runner/suggestions.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/case/edit.h"
#include "harness/case/shape.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {

std::string suggest_declarations(const Plan& plan, const Case& raising,
                                 const std::function<bool(const Case&)>& runs) {
  Case more_rows = raising;
  for (int step = 0; step < std::ssize(raising.steps); ++step) {
    std::vector<int> rows = raising.steps[step].rows;
    std::ranges::replace(rows, 1, 2);
    resize_shards(more_rows, step, rows);
  }
  fit_edited(plan.declared, raising, more_rows);
  Case in_float32 = raising;
  set_dtype(in_float32, Dtype::float32);
  Case contiguous = raising;
  for (auto& [name, values] : contiguous.inputs) values.layout = Layout::contiguous;
  std::string lines;
  const auto suggest = [&](const Case& other, std::string_view when, std::string_view keyword) {
    if (other != raising && plan.declared.contains(other) && runs(other)) {
      lines += fmt::format("\nIt runs {}. If it needs that, declare {}.", when, keyword);
    }
  };
  if (!is_uneven(raising)) suggest(more_rows, "with 2 rows a rank", "min_rows=2");
  if (const std::string axis = sole_axis(raising);
      raising.world_size() > 2 && !raising.axes.empty() && !axis.empty()) {
    Case two = raising;
    set_axis(two, axis, 2);
    fit_edited(plan.declared, raising, two);
    suggest(two, fmt::format("with {} = 2", axis),
            fmt::format(R"(the sizes that it takes, as in mesh={{"{}": [1, 2]}})", axis));
  }
  suggest(in_float32, "in float32", "its dtypes");
  suggest(contiguous, "on contiguous inputs", "strided=False");
  return lines;
}

}  // namespace rankcheck
