#include <fmt/format.h>

#include <algorithm>

#include "harness/oracle/cause.h"
#include "properties/causes/evidence.h"

namespace rankcheck {
namespace {

// The run that ranks would make if each applied the reference to its own rows.
std::optional<Run> shards_alone(Trial& trial) {
  Run run;
  for (int rank = 0; rank < trial.test_case.world_size(); ++rank) {
    Trial alone(trial.plan, shard_alone(trial.test_case, rank));
    if (alone.reference().run().failure) return std::nullopt;
    run.ranks.push_back(alone.reference().run().ranks.front());
  }
  return run;
}

bool is_local(const Witness& witness) {
  const std::optional<Run> run = shards_alone(*witness.trial);
  return run && explains(witness, witness.trial->reduce(*run));
}

std::optional<Diagnosis> establish(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  // With a loss that is a mean over rows, that would be a matter of weights.
  if (is_uneven(anchor.test_case()) || anchor.test_case().world_size() == 1) return std::nullopt;
  if (!is_local(anchor)) return std::nullopt;
  const std::string what = wrong_tensor_of(anchor);
  std::string_view reason =
      "Usual reason: what is gathered or reduced is thrown away, or a collective is missing.";
  if (investigation.needs().contains(Trait::nodes)) {
    reason =
        "It holds when all ranks are on one node.\nUsual reason: a collective over the ranks of "
        "one node, where all are meant.";
  } else if (anchor.trial->subject().calls == 0) {
    reason =
        "It never communicates.\nUsual reason: rank and world_size were left at their defaults; or "
        "a gather, or the all_reduce of a count or a statistic, is missing.";
  }
  if (anchor.trial->subject().ranks.front().synced_parameters.contains(anchor.failure.tensor)) {
    reason = kNeverAveraged;
  }
  return Diagnosis{.message = fmt::format("{} is what the reference gives on each rank's rows "
                                          "alone: other ranks' rows play no part.\n{}",
                                          capitalised(what), reason)};
}

const bool kRegistered =
    register_cause({.name = "local-only", .order = 50, .establish = establish});

}  // namespace
}  // namespace rankcheck
