#include "harness/plan/defaults.h"

#include <algorithm>
#include <set>
#include <string>
#include "harness/base/text.h"
#include "harness/case/mesh.h"

namespace rankcheck {
namespace {

void spell_out_form(Input& input) {
  input.form.merges_first_dim = input.form.merges_first_dim || input.folded;
  if (input.numbered) input.form = numbered_rows(input.form);
  if (!input.ndim_option.empty()) input.form = axes_by_option(input.ndim_option, input.form);
  if (input.tied_to.empty()) return;
  input.form.same_as = [other = input.tied_to](const Case& test_case) {
    return as_number(test_case.options.at("tied")) == 0 ? "" : other;
  };
}

std::string micro_batch_option_of(const Signature& signature) {
  std::set<std::string> names;
  for (const auto* domains : {&signature.dims, &signature.options}) {
    for (const auto& [name, domain] : *domains) names.insert(name);
  }
  for (const Input& input : signature.inputs) {
    if (input.domain && input.dims.empty()) names.insert(input.name);
    for (const Extent& extent : input.dims) {
      if (const auto* name = std::get_if<std::string>(&extent)) names.insert(*name);
    }
  }
  const auto found = names.lower_bound("chunk");
  return found != names.end() && found->starts_with("chunk") ? *found : "";
}

void add_named_axes(const Input& input, Axes& axes) {
  const auto add = [&](const std::string& axis) {
    if (!has_item(axes, axis)) axes.push_back(axis);
  };
  if (input.is_split()) add(kDataAxis);
  for (const Axes& each : input.sharding.splits) std::ranges::for_each(each, add);
  std::ranges::for_each(input.sharding.partial, add);
}

// Beside rows, a dim that is split over `dp` may as well be that of a sharded weight.
std::string first_dim_along_data_axis(const Signature& signature) {
  const bool has_rows = std::ranges::any_of(signature.inputs, &Input::is_split);
  for (const Input& input : signature.inputs) {
    for (std::size_t dim = 0; dim < input.sharding.splits.size(); ++dim) {
      const auto* name = std::get_if<std::string>(&input.dims.at(dim));
      if (name != nullptr && input.sharding.splits[dim] == Axes{kDataAxis} &&
          input.sharding.zigzag != kDataAxis &&
          (!has_rows || *name == "n" || input.kind == Input::Kind::integers)) {
        return *name;
      }
    }
  }
  return "";
}

void spell_out_mesh(Signature& signature) {
  const bool has_mesh = !signature.layouts.empty() ||
                        (signature.result && signature.result->has_layout()) ||
                        std::ranges::any_of(signature.inputs, [](const Input& input) {
                          return input.has_layout() || input.is_parallelized;
                        });
  if (signature.mesh.empty() && has_mesh) signature.mesh = named_axes(signature);
  if (!signature.averaged) {
    signature.averaged.emplace();
    if (signature.mesh.empty() || has_item(signature.mesh, kDataAxis)) {
      signature.averaged->push_back(kDataAxis);
    }
  }
  if (signature.result) signature.output = Signature::Output::tensor;
  if (signature.row_dim.empty()) signature.row_dim = first_dim_along_data_axis(signature);
}

}  // namespace

std::vector<std::string> named_axes(const Signature& signature) {
  Axes axes;
  for (const Input& input : signature.inputs) add_named_axes(input, axes);
  for (const Input& layout : signature.layouts) add_named_axes(layout, axes);
  if (signature.result) add_named_axes(*signature.result, axes);
  return axes;
}

Signature with_defaults(Signature signature) {
  std::ranges::for_each(signature.inputs, spell_out_form);
  spell_out_mesh(signature);
  signature.takes_subgroups = signature.takes_subgroups || signature.is_layer();
  if (signature.mask_globs.empty()) signature.mask_globs = {"*mask"};
  if (signature.micro_batch_option.empty()) {
    signature.micro_batch_option = micro_batch_option_of(signature);
  }
  return signature;
}

}  // namespace rankcheck
