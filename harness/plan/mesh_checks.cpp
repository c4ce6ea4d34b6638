#include "harness/plan/mesh_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "harness/case/mesh.h"
#include "harness/plan/defaults.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

std::string as_keyword(const Axes& axes) {
  return fmt::format("mesh=(\"{}\"{})", fmt::join(axes, "\", \""), axes.size() == 1 ? "," : "");
}

void check_axes(const Signature& signature) {
  const Axes& mesh = signature.mesh;
  if (std::ssize(mesh) > limits::kAxes) {
    throw UsageError(
        fmt::format("its mesh has {} axes, and the limit is {}", mesh.size(), limits::kAxes));
  }
  for (const std::string& axis : mesh) {
    if (std::ranges::count(mesh, axis) > 1) {
      throw UsageError(fmt::format("mesh names '{}' twice; remove one", axis));
    }
    if (axis == "W" || axis == "N" || axis == "n") {
      throw UsageError(fmt::format("factors use the name '{}'; call the axis tp or so", axis));
    }
  }
  for (const std::string& axis : mesh.empty() ? Axes() : named_axes(signature)) {
    if (has_item(mesh, axis)) continue;
    Axes with_it = mesh;
    with_it.insert(axis == kDataAxis ? with_it.begin() : with_it.end(), axis);
    throw UsageError(fmt::format(
        "its tensors name the axis '{}'{}, which is not in its {}; correct that, or write {}", axis,
        axis == kDataAxis ? " (as rows, labels and tokens do)" : "", as_keyword(mesh),
        as_keyword(with_it)));
  }
}

void require_known(std::string_view keyword, const Axes& given, const Axes& mesh) {
  const Axes known = mesh.empty() ? Axes{kDataAxis} : mesh;
  for (const std::string& axis : given) {
    if (has_item(known, axis) && std::ranges::count(given, axis) == 1) continue;
    throw UsageError(fmt::format("{} names '{}'; write each at most once, from {}", keyword, axis,
                                 fmt::join(known, ", ")));
  }
}

void check_tensor(const std::string& what, const Input& tensor, const Axes& mesh) {
  if (!tensor.problem.empty()) throw UsageError(fmt::format("{}: {}", what, tensor.problem));
  for (const Extent& extent : tensor.dims) {
    const auto* name = std::get_if<std::string>(&extent);
    if (name == nullptr || !has_item(mesh, *name)) continue;
    throw UsageError(fmt::format(
        "{}: '{}' is an axis, and no dim; to split a dim over it, write one such as h/{}", what,
        *name, *name));
  }
}

}  // namespace

void check_mesh(const Signature& signature, const Declaration& declaration) {
  for (const Input& input : signature.inputs) {
    check_tensor(fmt::format("inputs[\"{}\"]", input.name), input, signature.mesh);
  }
  for (const Input& layout : signature.layouts) {
    check_tensor(fmt::format("layouts[\"{}\"]", layout.name), layout, signature.mesh);
  }
  if (const std::optional<Input>& result = signature.result) {
    if (result->kind != Input::Kind::tensor && result->kind != Input::Kind::rows) {
      throw UsageError(R"(output takes tensor(...) or rows(...), as in output=tensor("n h/tp"))");
    }
    check_tensor("output", *result, signature.mesh);
  }
  if (signature.mesh.empty() && std::ranges::none_of(signature.inputs, &Input::is_split)) {
    throw UsageError(
        "inputs needs one that is split over the ranks: rows, labels or tokens for a batch, or for "
        R"(model parallelism one such as tensor("h/tp d"). Or name the axes: mesh=("tp",))");
  }
  check_axes(signature);
  require_known("averaged", *signature.averaged, signature.mesh);
  require_known("mesh", keys_of(declaration.mesh_sizes), signature.mesh);
}

}  // namespace rankcheck
