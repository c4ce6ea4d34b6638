#include "harness/contract/rules_json.h"

#include <string>

namespace rankcheck {
namespace {

Json rule_as_json(const Mesh& mesh, const Rule& rule) {
  Json json{{"reduce", rule.is_partial() ? "sum" : "none"},
            {"divisor", rule.divisor},
            {"placement", placement_as_json(mesh, rule.placement)}};
  if (rule.is_split()) json["rows"] = rule.placement.splits.front().listed;
  return json;
}

}  // namespace

Json placement_as_json(const Mesh& mesh, const Placement& placement) {
  Json json{{"held", Json::array()}, {"replica", Json::array()}};
  for (int rank = 0; rank < size_of(mesh); ++rank) {
    json["replica"].push_back(first_along(mesh, placement.axes(), rank));
    Json& dims = json["held"].emplace_back(Json::array());
    for (const Split& split : placement.splits) {
      Json indices = Json::array();
      for (const auto& [first, count] : held_by(split, mesh, rank)) {
        for (std::int64_t index = first; index < first + count; ++index) indices.push_back(index);
      }
      dims.push_back(Json::array({split.dim, indices}));
    }
  }
  return json;
}

Json rules_as_json(const Contract& contract, const Signature& signature, const Batch& batch,
                   const Run& seen, int step) {
  const auto as_json = [&](const Rule& rule) { return rule_as_json(contract.mesh(), rule); };
  Json terms = Json::object();
  std::set<std::string> terms_of_loss{kLoss};  // A script calls a result without a name so.
  Json gradients = Json::object();
  const auto add_gradient = [&](const std::string& name, bool synced, bool is_private) {
    gradients[name] = contract.takes_steps(name) && !is_private
                          ? as_json(contract.gradient_rule(name, synced, batch, step))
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
          {"parameter", as_json(contract.gradient_rule("", false, batch, step))},
          {"terms", terms},
          {"terms_of_loss", terms_of_loss},
          {"gradients", gradients}};
}

}  // namespace rankcheck
