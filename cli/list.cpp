#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/command.h"
#include "cli/targets.h"
#include "harness/plan/defaults.h"
#include "harness/plan/plan.h"
#include "harness/report/json_report.h"
#include "harness/report/table.h"
#include "harness/store/case_file.h"

namespace rankcheck {
namespace {

std::vector<std::string> input_names(const Signature& signature) {
  if (signature.is_layer()) return signature.layer_arguments;
  std::vector<std::string> names;
  std::ranges::transform(signature.inputs, std::back_inserter(names), &Input::name);
  return names;
}

std::string describe_domains(const std::map<std::string, Domain>& domains) {
  std::vector<std::string> parts;
  parts.reserve(domains.size());
  for (const auto& [name, domain] : domains) {
    parts.push_back(fmt::format("{} ({})", name, describe(domain)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_families() {
  std::string text;
  for (const auto& [name, family] : registered_families()) {
    const Signature signature = with_defaults(family.signature);
    const Space space = make_space(signature, {}, false, {});
    std::vector<std::string> exposed = signature.exposed_masks;
    std::ranges::copy(signature.exposed_statistics, std::back_inserter(exposed));
    std::string details = "dims: " + describe_domains(space.dims) + "\n";
    if (!space.options.empty()) details += wrapped("options: " + describe_domains(space.options));
    if (!signature.mesh.empty())
      details += fmt::format("mesh: {}\n", fmt::join(signature.mesh, ", "));
    if (!exposed.empty()) details += fmt::format("exposes: {}\n", fmt::join(exposed, ", "));
    text += fmt::format("{}({})\n{}", name, fmt::join(input_names(signature), ", "),
                        indented(details, 2));
  }
  return text;
}

std::vector<std::string> claims_of(const Space& space) {
  std::vector<std::string> claims;
  if (space.uneven) claims.emplace_back("uneven");
  if (space.empty) claims.emplace_back("empty");
  if (space.groups) claims.emplace_back("groups");
  return claims;
}

Json to_listing(const Plan& plan) {
  const Subject& subject = plan.subject;
  const auto domains = [](const std::map<std::string, Domain>& all) {
    Json json = Json::object();
    for (const auto& [name, domain] : all) json[name] = describe(domain);
    return json;
  };
  Json json{
      {"name", subject.name},
      {"family", subject.declaration.family.empty() ? Json() : Json(subject.declaration.family)},
      {"reference", plan.describe_reference()},
      {"inputs", input_names(plan.signature())},
      {"dims", domains(plan.declared.dims)},
      {"options", domains(plan.declared.options)},
      {"claims", claims_of(plan.declared)},
      {"mesh", plan.signature().mesh}};
  if (const std::optional<PlantedFault>& fault = subject.planted) {
    json["planted"] = {
        {"property", fault->property},  {"cause", fault->cause},
        {"rows", fault->smallest_rows}, {"dims", fault->smallest_dims},
        {"cases", fault->cases},        {"axis", fault->axis.empty() ? Json() : Json(fault->axis)}};
  }
  return json;
}

}  // namespace

ExitStatus run_list(const Invocation& invocation) {
  Targets targets(invocation.python);
  const bool everything = invocation.operands.empty();
  Json report = json_report({.seed = invocation.settings.seed, .backend = invocation.backend});
  Table table;
  std::vector<std::string> refusals;
  for (const auto& [subject, problem] :
       everything ? targets.built_ins() : targets.find_all(invocation.operands, refusals)) {
    Plan plan;
    try {
      if (!problem.empty()) throw UsageError(problem);
      plan = make_plan(subject, {});
    } catch (const UsageError& error) {
      refusals.emplace_back(error.what());
      continue;
    }
    report["subjects"].push_back(to_listing(plan));
    table.push_back(
        {subject.name, "against " + plan.describe_reference(),
         subject.planted
             ? fmt::format("fails {} ({})", subject.planted->property, subject.planted->cause)
             : fmt::format("{}", fmt::join(claims_of(plan.declared), ", "))});
    if (subject.declaration.family.empty()) {
      std::map<std::string, Domain> domains = plan.declared.dims;
      domains.insert(plan.declared.options.begin(), plan.declared.options.end());
      table.back().push_back(describe_domains(domains));
    }
  }
  if (everything)
    say(fmt::format("Families\n{}\nBuilt-in subjects\n", indented(describe_families(), 2)));
  say(indented(aligned(table), everything ? 2 : 0));
  std::ranges::for_each(refusals, complain);
  report["refusals"] = refusals;
  if (!invocation.reports.json.empty())
    write_whole_file(invocation.reports.json, readable_json(report));
  if (!refusals.empty()) return kMisuse;
  return table.empty() ? kNothingChecked : kAllHold;
}

}  // namespace rankcheck
