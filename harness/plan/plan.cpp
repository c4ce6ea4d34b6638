#include "harness/plan/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "harness/case/shape.h"
#include "harness/plan/completion.h"
#include "harness/plan/defaults.h"
#include "harness/plan/factor.h"
#include "harness/plan/mesh_checks.h"

namespace rankcheck {
namespace {

const Family& find_family(const Declaration& declaration) {
  const auto found = registered_families().find(declaration.family);
  if (found == registered_families().end()) {
    throw UsageError(fmt::format("unknown family '{}'; use one of {}, or declare inputs",
                                 declaration.family,
                                 fmt::join(keys_of(registered_families()), ", ")));
  }
  if (!declaration.inputs.empty()) {
    throw UsageError("it has both a family and inputs; a family brings its own, so remove one");
  }
  if (!declaration.mesh.empty() || declaration.averaged || declaration.output) {
    throw UsageError("a family brings its own mesh, averaged and output; list inputs to set those");
  }
  return found->second;
}

void check_input(const Input& input) {
  const auto reject = [&](std::string_view problem) {
    throw UsageError(fmt::format("inputs[\"{}\"]: {}", input.name, problem));
  };
  const auto below = [](const Extent& extent, std::int64_t least) {
    return std::holds_alternative<std::int64_t>(extent) && std::get<std::int64_t>(extent) < least;
  };
  if (input.name == "loss") reject("reports use that name for the result; choose another");
  if (std::ranges::any_of(input.dims, [&](const Extent& extent) { return below(extent, 1); })) {
    reject("a dim is a name, or a size of 1 or more");
  }
  if (input.unit && input.dims.empty()) reject(R"(unit rows need a dim, as in rows("d"))");
  if (input.kind == Input::Kind::integers && below(input.classes, 1)) {
    reject("below must be 1 or more, or the name of a dim");
  }
  if (input.pad && input.ignore) reject("it has both pad and ignore; remove one");
  if (input.kind == Input::Kind::labels && below(input.classes, 1)) {
    reject("labels need at least 1 class");
  }
  if (input.kind == Input::Kind::tokens && below(input.classes, input.pad ? 2 : 1)) {
    reject("the vocabulary needs at least 1 token beside the pad");
  }
  if (input.domain && input.domain->listed.empty() &&
      (!std::isfinite(input.domain->high - input.domain->low) ||
       input.domain->low > input.domain->high)) {
    reject("low and high must be finite, and low must not be above high");
  }
}

Signature own_signature(const Declaration& declaration) {
  if (declaration.inputs.empty()) {
    throw UsageError(fmt::format("it needs a family, such as \"{}\", or inputs",
                                 registered_families().begin()->first));
  }
  std::ranges::for_each(declaration.inputs, check_input);
  return {.inputs = declaration.inputs,
          .mesh = declaration.mesh,
          .averaged = declaration.averaged,
          .result = declaration.output};
}

void check_scales(const Plan& plan) {
  Case smallest{.steps = {{.rows = {2, 2}}}};
  smallest.axes = plan.signature().mesh;
  for (const std::string& axis : smallest.axes) {
    if (axis != kDataAxis) smallest.axis_sizes[axis] = 2;
  }
  if (!smallest.axes.empty() && !has_item(smallest.axes, kDataAxis)) smallest.steps[0].rows = {1};
  number_rows(smallest);
  const Variables variables =
      factor_variables(plan.signature(), completed(smallest, plan.declared), 0);
  for (const auto& [pattern, factor] : plan.subject.declaration.scales) {
    try {
      const double value = evaluate_factor(factor, variables);
      if (value == 0 || !std::isfinite(value)) {
        throw UsageError("a factor must be finite and not 0; to leave a tensor out, use skip");
      }
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("scales[\"{}\"]: {}", pattern, error.what()));
    }
  }
}

[[noreturn]] void reject_groups() {
  std::vector<std::string> names;
  for (const auto& [name, family] : registered_families()) {
    if (with_defaults(family.signature).takes_subgroups) names.push_back(name);
  }
  throw UsageError(
      fmt::format("groups=True applies to the {} family alone; remove it", spoken_list(names)));
}

Plan resolve(const Subject& subject, const Ranges& ranges) {
  const Declaration& declaration = subject.declaration;
  Plan plan{.subject = subject,
            .reference_kind = Plan::Reference::itself,
            .reference = subject.factory,
            .models = declaration.models};
  Signature signature;
  if (declaration.family.empty()) {
    signature = own_signature(declaration);
  } else {
    const Family& family = find_family(declaration);
    signature = family.signature;
    plan.reference_kind = Plan::Reference::family;
    plan.reference = family.reference;
    plan.models = family.models;
  }
  if (declaration.reference) {
    plan.reference_kind = Plan::Reference::declared;
    plan.reference = declaration.reference;
  }
  if (!declaration.has_reference) {
    if (declaration.reference) throw UsageError("it declares both a reference and none");
    plan.set_reference(Plan::Reference::none);
  }
  std::ranges::copy(declaration.layouts, std::back_inserter(signature.layouts));
  signature = with_defaults(std::move(signature));
  check_mesh(signature, declaration);
  if (declaration.backward && signature.output != Signature::Output::loss) {
    throw UsageError("backward=True needs a subject that returns a loss; remove it");
  }
  signature.backward = signature.backward || declaration.backward;
  if (declaration.groups && !signature.takes_subgroups) reject_groups();
  const bool stateful = subject.factory.stateful || signature.is_layer() || signature.has_modules();
  if (const int steps = declaration.steps.value_or(1); steps < 1 || steps > limits::kSteps) {
    throw UsageError(fmt::format("steps is {}; write 1 to {}", steps, limits::kSteps));
  }
  plan.declared = make_space(signature, declaration, stateful, {});
  plan.space = make_space(signature, declaration, stateful, ranges);
  plan.declared.autocast = ranges.autocast;
  plan.declared.has_nodes = plan.space.has_nodes = static_cast<bool>(subject.factory.host);
  check_scales(plan);
  return plan;
}

}  // namespace

void Plan::set_reference(Reference kind) {
  reference_kind = kind;
  if (is_own_reference()) reference = subject.factory;
}

Space Plan::space_at_any_size() const {
  Space wide = declared;
  wide.dtypes = space.dtypes;
  wide.autocast = space.autocast;
  return wide;
}

std::string Plan::describe_reference() const {
  if (!has_reference()) return "no reference";
  if (reference_kind == Reference::itself) return "itself on one rank";
  if (reference_kind == Reference::declared) return "its declared reference";
  return fmt::format("the {} reference", subject.declaration.family);
}

bool Plan::replays_draws() const {
  return std::ranges::any_of(signature().inputs,
                             [](const Input& input) { return input.form.replays_draws; });
}

bool Plan::has_parallelized_models() const {
  return std::ranges::any_of(signature().inputs, &Input::is_parallelized);
}

bool Plan::skips(const std::string& property_or_tensor) const {
  return std::ranges::any_of(subject.declaration.skip, [&](const std::string& pattern) {
    return glob_matches(pattern, property_or_tensor);
  });
}

Likeness likeness_of(const std::string& backend) {
  if (backend.empty()) return {};
  if (backend != kNccl && backend != kGloo) throw UsageError("--like: write nccl or gloo");
  return {.backend = backend, .why = Likeness::Why::chosen};
}

Plan make_plan(const Subject& subject, const Ranges& ranges) {
  try {
    return resolve(subject, ranges);
  } catch (const EmptySpace& error) {
    throw EmptySpace(fmt::format("{}: {}", subject.name, error.what()));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", subject.name, error.what()));
  }
}

}  // namespace rankcheck
