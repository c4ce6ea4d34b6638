#include "harness/plan/completion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {
namespace {

void reject_unknown(const std::string& what, const std::vector<std::string>& given,
                    const std::vector<std::string>& known) {
  for (const std::string& name : given) {
    if (has_item(known, name)) continue;
    throw UsageError(fmt::format("it has the {} '{}', but the subject's are [{}]", what, name,
                                 fmt::join(known, ", ")));
  }
}

// In the type that the domain holds: a file may say 1 for 1.0.
Option in_type_of(const Domain& domain, const std::string& name, const Option& value) {
  const std::optional<double> number = as_number(value);
  if (has_item(domain.listed, value)) return value;
  if (number && domain.contains(value)) return nearest(domain, *number);
  if (number && domain.listed.empty() && !domain.whole) return *number;
  if (std::holds_alternative<std::int64_t>(value) && domain.whole && number >= 1) return value;
  throw UsageError(
      fmt::format("its option {} is {}, but takes {}", name, name_of(value), describe(domain)));
}

void check_listed(const Input& input, const Case& test_case) {
  const Values& values = test_case.inputs.at(input.name);
  if (values.layout == Layout::broadcast) {
    throw UsageError(fmt::format("inputs.{}: only an upstream gradient is broadcast", input.name));
  }
  if (values.recipe != Recipe::listed) return;
  const std::int64_t width = elements_of(item_shape(input, test_case));
  for (const int id : input.is_split() ? row_ids(test_case) : std::vector{0}) {
    if (id >= std::ssize(values.numbers) || std::ssize(values.numbers[id]) != width) {
      throw UsageError(fmt::format(
          "inputs.{}.numbers[{}] must be a list of {}; after changing rows or dims, change the "
          "numbers too, or remove them to have them drawn",
          input.name, id, counted(width, "number")));
    }
    if (!numbers_fit(input, test_case, values.numbers[id])) {
      throw UsageError(fmt::format("inputs.{}.numbers[{}] is outside what the input holds{}",
                                   input.name, id,
                                   input.unit ? ": a unit row cannot be zero" : ""));
    }
  }
}

// An axis that a file leaves out has one rank.
void complete_mesh(const Signature& signature, Case& test_case) {
  if (signature.mesh.empty() && test_case.axes == Axes{kDataAxis}) test_case.axes.clear();
  reject_unknown("axis", test_case.axes, signature.mesh);
  if (signature.mesh.empty()) return;
  if (test_case.rows().size() > 1 && !has_item(signature.mesh, kDataAxis)) {
    throw UsageError(
        fmt::format(R"(it needs the sizes of the subject's axes, as in "mesh": {{"{}": {}}})",
                    signature.mesh.front(), test_case.world_size()));
  }
  test_case.axes = signature.mesh;
  for (const std::string& axis : signature.mesh) {
    if (axis != kDataAxis) test_case.axis_sizes.try_emplace(axis, 1);
  }
}

}  // namespace

Case completed(Case test_case, const Space& space) {
  std::vector<std::string> inputs;
  for (const Input& input : space.signature.inputs) {
    if (input.is_tensor() && !input.is_scalar()) inputs.push_back(input.name);
  }
  reject_unknown("input", keys_of(test_case.inputs), inputs);
  reject_unknown("dim", keys_of(test_case.dims), keys_of(space.dims));
  reject_unknown("option", keys_of(test_case.options), keys_of(space.options));
  complete_mesh(space.signature, test_case);
  complete_dims(space, test_case);
  for (const auto& [name, domain] : space.options) {
    Option& value = test_case.options.emplace(name, simplest(domain)).first->second;
    value = in_type_of(domain, name, value);
  }
  if (input_elements(space.signature, test_case) > limits::kElements) {
    throw UsageError(
        fmt::format("its inputs are past the limit of {} elements", limits::kElements));
  }
  if (test_case.group_size > 0 && !space.signature.takes_subgroups) {
    throw UsageError("it has a group_size, but the subject takes no group");
  }
  if (test_case.autocast && (test_case.dtype != Dtype::float32 || !is_half(*test_case.autocast))) {
    throw UsageError("autocast must be float16 or bfloat16, and needs the dtype float32");
  }
  if (test_case.mixed_precision && !is_half(test_case.dtype)) {
    throw UsageError("mixed_precision needs the dtype float16 or bfloat16");
  }
  for (const Input& input : space.signature.inputs) {
    if (!has_item(inputs, input.name)) continue;
    test_case.inputs.try_emplace(input.name);
    if (input.pad && size_of(input.classes, test_case) < 2) {
      throw UsageError(
          fmt::format("the vocabulary of {} needs a token beside the pad", input.name));
    }
    check_listed(input, test_case);
  }
  return test_case;
}

}  // namespace rankcheck
