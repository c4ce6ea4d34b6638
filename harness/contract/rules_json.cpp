#include "harness/contract/rules_json.h"

#include <string>

namespace rankcheck {
namespace {

Json as_json(const Rule& rule) {
  Json json{{"reduce", rule.is_partial() ? "sum" : "none"}, {"divisor", rule.divisor}};
  if (const auto* split = std::get_if<Split>(&rule.placements.front())) json["rows"] = split->sizes;
  return json;
}

}  // namespace

Json rules_as_json(const Contract& contract, const Signature& signature, const Run& seen,
                   int step) {
  Json terms = Json::object();
  std::set<std::string> terms_of_loss{kLoss};  // A script calls a result without a name so.
  Json gradients = Json::object();
  const auto add_gradient = [&](const std::string& name, bool synced, bool is_private) {
    gradients[name] = contract.takes_steps(name) && !is_private
                          ? as_json(contract.gradient_rule(name, synced, step))
                          : Json();
  };
  for (const Input& input : signature.inputs) {
    if (input.grad) add_gradient(input.name, false, false);
  }
  for (const RankRecord& rank : seen.ranks) {
    for (const auto& [name, value] : rank.steps.at(step).terms) {
      if (name.empty()) continue;
      if (rank.steps.at(step).terms_of_loss.contains(name)) terms_of_loss.insert(name);
      terms[name] =
          contract.counts_in_loss(name) ? as_json(contract.term_rule(name, step)) : Json();
    }
    for (const auto& [name, gradient] : rank.steps.at(step).gradients) {
      add_gradient(name, rank.synced_parameters.contains(name), rank.private_state.contains(name));
    }
  }
  return {{"output", as_json(contract.output_rule(step))},
          {"term", as_json(contract.term_rule("", step))},
          {"parameter", as_json(contract.gradient_rule("", false, step))},
          {"terms", terms},
          {"terms_of_loss", terms_of_loss},
          {"gradients", gradients}};
}

}  // namespace rankcheck
