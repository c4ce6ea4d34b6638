#include "fuzz/trace/trace.h"

#include <string_view>
#include <utility>
#include "harness/base/random.h"
#include "harness/base/serial.h"
#include "harness/calls/instrument.h"
#include "harness/calls/rank_context.h"
#include "harness/sites/site.h"

namespace rankcheck {
namespace {

// Set while a traced rank is being played on the thread.
thread_local Trace::Hashes* blocks = nullptr;

class RankTracer final : public RankInstrument {
 public:
  RankTracer(Trace::Hashes& places, Trace::Hashes& events) : places_(places), events_(events) {
    blocks = &places;
  }
  ~RankTracer() override { blocks = nullptr; }
  RankTracer(const RankTracer&) = delete;
  RankTracer& operator=(const RankTracer&) = delete;

  void on_op(TappedOp& op) override {
    RankHost* host = RankContext::current().host;
    const std::uint64_t place = Random(host != nullptr ? host->code_point() : 0)
                                    .at(std::hash<std::string_view>()(op.name()))
                                    .at(in_backward() ? 1 : 0)
                                    .next();
    places_.insert(place);
    events_.insert(Random(std::exchange(previous_, place)).at(place).next());
    op.run();
  }

  std::shared_ptr<Request> post(Call call, Transport& transport) override {
    for (const at::Tensor& sent : call.inputs) {
      events_.insert(Random(previous_)
                         .at(static_cast<std::uint64_t>(sent.scalar_type()))
                         .at(sent.is_contiguous() ? 1 : 0)
                         .at(sent.numel() == 0 ? 1 : 0)
                         .next());
    }
    return transport.post(std::move(call));
  }

 private:
  Trace::Hashes& places_;
  Trace::Hashes& events_;
  std::uint64_t previous_ = 0;
};

class Tracer final : public Instrument {
 public:
  Tracer(Trace::Hashes& places, Trace::Hashes& events) : places_(places), events_(events) {}

  std::unique_ptr<RankInstrument> attach() override {
    return std::make_unique<RankTracer>(places_, events_);
  }

  [[nodiscard]] Maker maker() const override {
    return [](const Packed&) {
      const auto trace = std::make_shared<Trace>();
      return std::shared_ptr<Instrument>(trace, trace->instrument());
    };
  }
  [[nodiscard]] Packed settings() const override { return {}; }
  [[nodiscard]] Packed observations() const override { return pack(std::array{places_, events_}); }

  void add_observations(const Packed& more) override {
    auto [places, events] = unpack<std::array<Trace::Hashes, 2>>(more);
    places_.merge(places);
    events_.merge(events);
  }

 private:
  Trace::Hashes& places_;
  Trace::Hashes& events_;
};

}  // namespace

Trace::Trace() : instrument_(std::make_shared<Tracer>(places_, events_)) {}

// The compiler calls this in every block. The set's own code may be an instrumented copy.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __sanitizer_cov_trace_pc() {
  Trace::Hashes* const traced = blocks;
  if (traced == nullptr) return;
  blocks = nullptr;
  traced->insert(reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)));
  blocks = traced;
}

}  // namespace rankcheck
