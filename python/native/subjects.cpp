#include "python/native/subjects.h"

#include <fmt/format.h>

#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/plan/plan.h"
#include "python/native/habits.h"
#include "python/native/runtime.h"

namespace rankcheck::python {
namespace {

template <typename Value>
Value field(const py::handle& object, const char* name) {
  return object.attr(name).cast<Value>();
}

Domain domain_of(const py::handle& domain) {
  return {.listed = field<std::vector<Option>>(domain, "listed"),
          .low = field<double>(domain, "low"),
          .high = field<double>(domain, "high")};
}

std::map<std::string, Domain> domains_of(const py::dict& domains) {
  std::map<std::string, Domain> all;
  for (const auto& [name, domain] : domains) all[name.cast<std::string>()] = domain_of(domain);
  return all;
}

Input input_of(const std::string& name, const py::handle& input) {
  const auto kind = field<std::string>(input, "kind");
  const auto dims = field<std::vector<Extent>>(input, "dims");
  const py::object given = input.attr("domain");
  const std::optional<Domain> domain =
      given.is_none() ? std::nullopt : std::optional(domain_of(given));
  if (kind == "rows") {
    return rows(name, dims,
                {.unit = field<bool>(input, "unit"), .grad = field<bool>(input, "grad")});
  }
  if (kind == "shared") return shared(name, dims, domain, field<bool>(input, "grad"));
  if (kind == "labels") return labels(name, field<Extent>(input, "classes"));
  const auto text = [&](const char* key) { return field<std::string>(input, key); };
  const auto ignore = field<std::optional<std::int64_t>>(input, "ignore");
  if (kind == "tokens") {
    Input made = tokens(name, dims.front(), field<Extent>(input, "classes"),
                        field<std::optional<std::int64_t>>(input, "pad"));
    made.ignore = ignore;
    return made;
  }
  if (kind == "tensor") {
    return tensor(
        name, text("layout"),
        {.grad = field<bool>(input, "grad"), .partial = text("partial"), .order = text("order")});
  }
  if (kind == "integers") {
    return integers(name, text("layout"), field<Extent>(input, "classes"), ignore, text("order"));
  }
  if (domain) return choice(name, *domain);
  Input made = module(name);
  made.is_parallelized = !input.attr("parallelize").is_none();
  return made;
}

Declaration declaration_of(const py::handle& declared) {
  Declaration declaration{.family = field<std::string>(declared, "family"),
                          .backward = field<bool>(declared, "backward"),
                          .uneven = field<bool>(declared, "uneven"),
                          .empty = field<bool>(declared, "empty"),
                          .groups = field<bool>(declared, "groups"),
                          .strided = field<bool>(declared, "strided"),
                          .min_rows = field<int>(declared, "min_rows"),
                          .world_sizes = field<std::vector<int>>(declared, "world_sizes"),
                          .dims = domains_of(declared.attr("dims")),
                          .options = domains_of(declared.attr("options")),
                          .scales = field<decltype(Declaration::scales)>(declared, "scales"),
                          .skip = field<std::vector<std::string>>(declared, "skip"),
                          .has_reference = field<bool>(declared, "has_reference"),
                          .stops = field<std::vector<std::string>>(declared, "stops"),
                          .steps = field<std::optional<int>>(declared, "steps"),
                          .mesh = field<std::vector<std::string>>(declared, "mesh"),
                          .averaged = field<decltype(Declaration::averaged)>(declared, "averaged"),
                          .mesh_sizes = domains_of(declared.attr("mesh_sizes")),
                          .replicated = field<std::vector<std::string>>(declared, "replicated")};
  if (const py::object output = declared.attr("output"); !output.is_none()) {
    declaration.output = input_of("output", output);
  }
  for (const auto& [glob, layout] : field<py::dict>(declared, "layouts")) {
    declaration.layouts.push_back(input_of(glob.cast<std::string>(), layout));
  }
  for (const auto& [name, input] : field<py::dict>(declared, "inputs")) {
    declaration.inputs.push_back(input_of(name.cast<std::string>(), input));
  }
  const auto dtype_in = [&](std::string_view keyword, const std::string& text) {
    try {
      return parse_dtype(text);
    } catch (const UsageError& error) {
      throw UsageError(
          fmt::format("{}: {}: {}", field<std::string>(declared, "name"), keyword, error.what()));
    }
  };
  for (const std::string& dtype : field<std::vector<std::string>>(declared, "dtypes")) {
    declaration.dtypes.push_back(dtype_in("dtypes", dtype));
  }
  if (const auto precision = field<std::optional<std::string>>(declared, "precision")) {
    declaration.precision = dtype_in("precision", *precision);
  }
  return declaration;
}

// The names that the subject's Python signatures are held to.
py::object interface_of(const Plan& plan) {
  std::vector<std::string> inputs;
  std::ranges::transform(plan.signature().inputs, std::back_inserter(inputs), &Input::name);
  return py::module_::import("rankcheck._binding")
      .attr("Interface")(inputs, keys_of(plan.declared.dims), keys_of(plan.declared.options),
                         plan.signature().layer_arguments, plan.signature().has_modules(),
                         *plan.signature().averaged, plan.signature().backward);
}

}  // namespace

Subject subject_of(const py::handle& declared) {
  Subject subject{.name = field<std::string>(declared, "name"),
                  .declaration = declaration_of(declared),
                  .place = place_of(declared.attr("place"))};
  const Plan plan = make_plan(subject, {});
  if (plan.signature().has_modules())
    py::module_::import("rankcheck._torch_hooks").attr("import_for_ddp")();
  const py::tuple both = py::module_::import("rankcheck._implementation")
                             .attr("subject_and_reference")(declared, interface_of(plan));
  subject.factory = factory_of(both[0]);
  subject.factory.runtime = runtime_of(declared);
  subject.declaration.fixed_rows = field<bool>(both[0], "fixes_rows");
  if (both[1].is_none()) return subject;
  subject.declaration.reference = factory_of(both[1]);
  subject.declaration.fixed_rows =
      subject.declaration.fixed_rows || field<bool>(both[1], "fixes_rows");
  return subject;
}

std::vector<Declared> load_subjects(const std::string& target) {
  return with_python([&] {
    std::vector<Declared> subjects;
    for (const py::handle declared :
         py::module_::import("rankcheck._loader").attr("load")(py::bytes(target))) {
      Declared& added =
          subjects.emplace_back(Declared{.subject = {.name = field<std::string>(declared, "name"),
                                                     .place = place_of(declared.attr("place"))}});
      try {
        if (py::hasattr(declared, "problem"))
          throw UsageError(field<std::string>(declared, "problem"));
        added.subject = with_python([&] { return subject_of(declared); });
      } catch (const UsageError& error) {
        added.problem = error.what();
      }
    }
    return subjects;
  });
}

}  // namespace rankcheck::python
