#include "harness/places/probes/trace.h"

#include "harness/places/probes/editor.h"
#include "harness/places/probes/tracer.h"
#include "harness/record/serial.h"

namespace rankcheck {

RANKCHECK_MESSAGE(SeenSite, place, called_from, op, shown_op, order, members, is_collective,
                  in_backward, in_autograd_class, reads_stopped, fitting)
RANKCHECK_MESSAGE(Event::Operand, position, digest)
RANKCHECK_MESSAGE(Event, site, step, sources, operands_with_gradient, value, gradient,
                  depends_on_leaves)
RANKCHECK_MESSAGE(RankEvents, events, makers, leaves)
RANKCHECK_MESSAGE(RunTrace, ranks, sites)

namespace {

// From the outside in: the tracer and the editor.
class Probing final : public Instrument {
 public:
  Probing(Edited code, bool traces)
      : code_(std::move(code)), trace_(traces ? std::make_shared<RunTrace>() : nullptr) {
    if (code_.mutant) injection_.emplace(*code_.mutant);
  }

  std::unique_ptr<RankInstrument> attach() override {
    std::unique_ptr<RankInstrument> probes = make_editor(code_.repair);
    if (trace_) {
      std::unique_ptr<RankInstrument> tracer = make_tracer(trace_);
      tracer->inner = std::move(probes);
      probes = std::move(tracer);
    }
    if (!injection_) return probes;
    return injection_->attach_around(std::move(probes));
  }

  [[nodiscard]] Maker maker() const override {
    return [](const Packed& settings) -> std::shared_ptr<Instrument> {
      const auto [repair, traces, name, op, site] = unpack<Settings>(settings);
      Edited code{.repair = repair};
      if (!name.empty()) code.mutant = {.operator_name = name, .op = op, .site = site};
      return std::make_shared<Probing>(std::move(code), traces);
    };
  }

  [[nodiscard]] Packed settings() const override {
    const Mutant mutant = code_.mutant.value_or(Mutant());
    return pack(
        Settings(code_.repair, trace_ != nullptr, mutant.operator_name, mutant.op, mutant.site));
  }

  [[nodiscard]] Packed observations() const override { return trace_ ? pack(*trace_) : Packed(); }

  void add_observations(const Packed& more) override {
    auto seen = unpack<RunTrace>(more);
    trace_->ranks.merge(seen.ranks);
    for (auto& [key, site] : seen.sites) {
      trace_->sites.try_emplace(key, site).first->second.fitting.merge(site.fitting);
    }
  }

  RunTrace take_trace() { return std::move(*trace_); }

 private:
  using Settings = std::tuple<Repair, bool, std::string, std::string, std::uint64_t>;

  Edited code_;
  std::shared_ptr<RunTrace> trace_;
  std::optional<Injection> injection_;
};

}  // namespace

Plan with_changes(Plan plan, const Edited& code) {
  const bool has_any = code.mutant || !code.repair.empty();
  plan.edits = has_any ? std::make_shared<Probing>(code, false) : nullptr;
  plan.edits_spare_reference = code.mutant.has_value();
  return plan;
}

RunTrace trace_run(const Plan& plan, const Edited& code, const Case& test_case) {
  Probing probing(code, true);
  run_subject(plan, test_case, prepare_batch(plan, test_case), {.instrument = &probing});
  return probing.take_trace();
}

}  // namespace rankcheck
