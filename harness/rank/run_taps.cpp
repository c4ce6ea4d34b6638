#include "harness/rank/run_taps.h"

#include "harness/case/shape.h"
#include "harness/rank/whole.h"
#include "harness/taps/noise.h"
#include "harness/taps/watch.h"
#include "harness/taps/widen.h"
#include "harness/tensors/random_state.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {

RunTaps::RunTaps(const Role& role, OpSummary& ops, RankRecord& record)
    : role_(role), ops_(ops), record_(record) {
  const RunOptions& options = role.options;
  if (options.widen) add(below_, make_widening_tap());
  if (options.noise) add(below_, make_noise_tap(*options.noise, context_.rank, ops));
  if (options.watch) {
    add(below_, make_watch_tap(ops));
    add(above_, make_autocast_watch(ops));
  }
  if (role.is_shadowed) {
    shadows_ = std::make_shared<Shadows>(options.variation, options.drops_eps);
    below_.push_back(shadows_.get());
    context_.detour = &shadowed_calls_.emplace(context_.transport, shadows_);
  }
  if (options.instrument != nullptr) {
    std::unique_ptr<RankInstrument> instrument = options.instrument->attach();
    context_.instrument = instrument.get();
    add(above_, std::move(instrument));
    for (auto* each = context_.instrument->inner.get(); each != nullptr; each = each->inner.get()) {
      above_.push_back(each);
    }
  }
  if (const Drawing drawing = role.plan.handling.drawing; drawing != Drawing::as_written) {
    above_.push_back(&draws_.emplace(drawing));
  }
}

RunTaps::~RunTaps() {
  context_.instrument = nullptr;
  context_.detour = nullptr;
}

void RunTaps::add(std::vector<Tap*>& taps, std::unique_ptr<Tap> tap) {
  taps.push_back(owned_.emplace_back(std::move(tap)).get());
}

void RunTaps::begin_run() {
  generator_position_ = generator_position();
  if (context_.host == nullptr) return;
  if (role_.options.watch) context_.host->watch_for_numpy();
  if (role_.plan.handling.has_surrogates) {
    context_.host->use_surrogates(role_.plan.subject.declaration.stops);
  }
}

void RunTaps::begin_draws(DrawTap& draws, int step) {
  const std::vector<int>& rows = role_.test_case.steps[step].rows;
  std::optional<std::span<const DrawShape>> of_reference;
  if (!role_.defines_output) of_reference = role_.batch.steps[step].draws;
  const int shard = position_along(role_.contract.mesh(), {kDataAxis}, context_.rank);
  draws.begin_step(Random(role_.test_case.seed).at("draws").at(role_.options.random_state).at(step),
                   {.first = first_row(rows, shard), .own = rows[shard], .all = total_rows(rows)},
                   of_reference);
}

void RunTaps::begin_step(int step) {
  if (draws_) begin_draws(*draws_, step);
  const RunOptions& options = role_.options;
  const bool is_last = step + 1 == std::ssize(role_.test_case.steps);
  if (!is_last || (!options.traces_stops && options.held.empty())) return;
  stops_.emplace(role_.plan.subject.declaration.stops,
                 options.held.empty() ? nullptr : &options.held.at(context_.rank));
  above_.insert(above_.begin(), &*stops_);
}

void RunTaps::end_step(StepRecord& record) {
  if (draws_) record.draw_shapes = draws_->end_step();
}

void RunTaps::end_run() {
  ops_.draws |= generator_position() != generator_position_;
  if (draws_) record_.has_unshared_draws = draws_->has_unshared_draws();
  if (stops_ && role_.options.traces_stops) record_.stops = stops_->stops();
  RankHost* host = context_.host;
  if (host == nullptr) return;
  if (role_.options.watch) ops_.uses_numpy = host->has_used_numpy();
  if (role_.plan.handling.has_surrogates) record_.surrogates = host->surrogates();
  if ((role_.options.watch || role_.plan.handling.couples_draws()) && host->has_drawn()) {
    ops_.draws = record_.has_unshared_draws = true;
  }
}

void RunTaps::introduce(const at::Tensor& tensor, const Array* values) {
  if (stops_) stops_->know(tensor);
  if (!shadows_ || !is_narrow(tensor.scalar_type()) || is_hosted(tensor)) return;
  shadows_->store(tensor, to_tensor(values != nullptr ? *values : to_array(tensor), at::kDouble,
                                    Layout::contiguous, tensor.device()));
}

void RunTaps::introduce_state(const at::Tensor& tensor) {
  if (context_.step == 0) {
    introduce(tensor);
  } else if (stops_) {
    stops_->know(tensor);
  }
}

Array RunTaps::values_of(const at::Tensor& tensor) const {
  const at::Tensor whole = whole_of(tensor);
  return to_array(shadows_ ? shadows_->of(whole) : whole);
}

}  // namespace rankcheck
