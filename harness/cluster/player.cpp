#include "harness/cluster/player.h"

#include <bit>
#include <cstdio>

#include "harness/calls/run_setup.h"
#include "harness/plan/runtime.h"

namespace rankcheck {

Play order_to_play(const RunRequest& request, bool with_instrument) {
  const Plan& plan = request.plan;
  Play play{.subject = plan.subject.name,
            .target = plan.subject.target,
            .part = request.part,
            .test_case = request.test_case,
            .batch = request.batch,
            .options = request.options,
            .needs = RunSetup::current().needs,
            .skip = plan.subject.declaration.skip,
            .reference_kind = plan.reference_kind,
            .has_known_wrong_value = plan.has_known_wrong_value,
            .like = plan.like,
            .handling = plan.handling};
  if (const Run* earlier = request.options.draws_of; earlier != nullptr && plan.replays_draws()) {
    play.draws_of = earlier->ranks;
  }
  if (const Instrument* instrument = with_instrument ? request.options.instrument : nullptr) {
    play.instrument_maker = std::bit_cast<std::uintptr_t>(instrument->maker());
    play.instrument_settings = instrument->settings();
  }
  return play;
}

Played play_order(Plan plan, const Play& play) {
  plan.subject.declaration.skip = play.skip;
  plan.set_reference(play.reference_kind);
  plan.handling = play.handling;
  plan.has_known_wrong_value = play.has_known_wrong_value;
  plan.like = play.like;
  plan.habits->needs = play.needs;
  const auto make = std::bit_cast<Instrument::Maker>(play.instrument_maker);
  const std::shared_ptr<Instrument> instrument =
      make == nullptr ? nullptr : make(play.instrument_settings);
  const Run earlier{.ranks = play.draws_of.value_or(std::vector<RankRecord>())};
  RunOptions options = play.options;
  options.instrument = instrument.get();
  options.draws_of = play.draws_of ? &earlier : nullptr;

  RunSetup& setup = RunSetup::current() = {.needs = play.needs};
  Runtime* runtime = plan.runtime();
  if (runtime != nullptr) runtime->watch_state();
  Played played{.report = play_rank(role_of({play.part, plan, play.test_case, play.batch, options}),
                                    play.part)};
  played.remarks = setup.remarks;
  if (runtime != nullptr) {
    played.remarks.wants_own_process |= runtime->has_kept_state();
    played.remarks.late_imports = runtime->take_late_imports();
  }
  if (instrument) played.observations = instrument->observations();
  std::fflush(nullptr);
  return played;
}

RankReport take_report(Played played, const RunRequest& request) {
  RunSetup::current().remarks.add(played.remarks);
  if (!played.observations.bytes.empty()) {
    request.options.instrument->add_observations(played.observations);
  }
  return std::move(played.report);
}

}  // namespace rankcheck
