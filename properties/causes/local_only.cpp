#include "harness/oracle/cause.h"
#include "properties/causes/evidence.h"
#include "properties/causes/parts.h"

namespace rankcheck {
namespace {

// The run that ranks would make if each applied the reference to its own pieces.
std::optional<Run> pieces_alone(Trial& trial) {
  Run run;
  for (int rank = 0; rank < trial.test_case.world_size(); ++rank) {
    std::optional<RankRecord> own = reference_on_pieces(trial, rank);
    if (!own) return std::nullopt;
    run.ranks.push_back(std::move(*own));
  }
  return run;
}

// The wrong tensor, if it is local. A loss counts as that if all its wrong terms are.
std::optional<std::string> what_is_local(const Witness& witness) {
  const std::optional<Run> run = pieces_alone(*witness.trial);
  if (!run) return std::nullopt;
  const Quantities model = witness.trial->reduce(*run);
  // Where the value needs the other ranks and is right, it is the gradient that has been cut.
  const auto needs_others = [&](const Comparison& each) {
    return is_value(each.got->key.kind) &&
           model.distance_to(*each.got) > slack_for(each, *witness.trial);
  };
  if (!witness.test_case().axes.empty() && witness.failure.property == "gradient" &&
      std::ranges::any_of(witness.trial->comparisons(), needs_others)) {
    return std::nullopt;
  }
  if (explains(witness, model)) return wrong_tensor_of(witness);
  std::vector<std::string> terms;
  for (const Comparison& each : witness.trial->mismatches()) {
    const QuantityKey& key = each.expected->key;
    if (key.kind != Kind::term || key.step != witness.failure.step || has_item(terms, key.name))
      continue;
    Witness of_term = witness;
    of_term.failure.tensor = key.name;
    if (!explains(of_term, model)) return std::nullopt;
    terms.push_back(key.name);
  }
  if (terms.empty()) return std::nullopt;
  return (terms.size() == 1 ? "the term " : "each of the terms ") + spoken_list(terms);
}

std::string reason_for(const Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  if (anchor.trial->subject().ranks.front().synced_parameters.contains(anchor.failure.tensor) &&
      is_never_averaged(anchor)) {
    return explain_never_averaged(anchor);
  }
  if (investigation.needs().contains(Trait::nodes)) {
    return "It holds when all ranks are on one node.\nUsual reason: a collective over the ranks of "
           "one node, where all are meant.";
  }
  if (anchor.trial->subject().calls > 0) {
    return "It does communicate, but nothing that it receives gets into that result.";
  }
  return "It never communicates.\nUsual reason: rank and world_size were left at their defaults; "
         "or "
         "a gather, or the all_reduce of a count or a statistic, is missing.";
}

std::optional<Diagnosis> establish_local_only(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const Case& test_case = anchor.test_case();
  // With a loss that is a mean over rows, that would be a matter of weights.
  if (is_uneven(test_case) || test_case.world_size() == 1) return std::nullopt;
  const std::optional<std::string> what = what_is_local(anchor);
  // On one case it may be so by chance, as where every rank's count is 1.
  if (!what || !std::ranges::all_of(investigation.witnesses(false), [&](const Witness& other) {
        return sole_axis(other.test_case()) != sole_axis(test_case) || what_is_local(other);
      })) {
    return std::nullopt;
  }
  const std::string axis = test_case.axes.empty() ? "" : sole_axis(test_case);
  return Diagnosis{.message = fmt::format(
                       "{0} is what the reference gives on each rank's {1} alone: other ranks' "
                       "{1}{2} play no part.\n{3}",
                       capitalised(*what), test_case.axes.empty() ? "rows" : "pieces",
                       axis.empty() ? "" : " along " + axis, reason_for(investigation))};
}

const bool kLocalOnlyRegistered =
    register_cause({.name = "local-only", .order = 50, .establish = establish_local_only});

}  // namespace
}  // namespace rankcheck
