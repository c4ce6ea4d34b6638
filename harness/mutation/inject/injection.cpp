#include <algorithm>

#include "harness/calls/rank_context.h"
#include "harness/mutation/inject/call_operators.h"
#include "harness/mutation/inject/forward_sums.h"
#include "harness/mutation/inject/identity_operators.h"
#include "harness/mutation/inject/mutant.h"
#include "harness/mutation/inject/op_operators.h"
#include "harness/record/serial.h"
#include "harness/sites/site.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

class OpMutator final : public RankInstrument {
 public:
  OpMutator(const Mutant& mutant, OpOperator applied, bool& took_effect)
      : mutant_(mutant), operator_(std::move(applied)), took_effect_(took_effect) {}

  void on_op(TappedOp& op) override {
    if (op.name() != mutant_.op || sites_.find(op).value_or(Site()).key != mutant_.site) {
      op.run();
      return;
    }
    if (operator_.change_arguments &&
        operator_.change_arguments(arguments_of(op, op.arguments()))) {
      took_effect_ = true;
    }
    std::vector<c10::IValue> values(op.arguments().begin(), op.arguments().end());
    const OpArguments arguments = arguments_of(op, values);
    op.run();
    c10::IValue* result = changeable_result(op, arguments);
    if (result == nullptr || !operator_.change_result) return;
    const at::Tensor changed = operator_.change_result(arguments, result->toTensor());
    if (!changed.defined()) return;
    took_effect_ = true;
    *result = arguments.schema.is_mutable() ? result->toTensor().copy_(changed) : changed;
  }

 private:
  const Mutant& mutant_;
  OpOperator operator_;
  bool& took_effect_;
  SiteFinder sites_{false};
};

class CallMutator final : public RankInstrument {
 public:
  CallMutator(const Mutant& mutant, const CallOperator& applied, bool& took_effect)
      : mutant_(mutant), operator_(applied), took_effect_(took_effect) {}

  void on_op(TappedOp& op) override {
    site_ = op.is_collective() ? sites_.find(op) : std::nullopt;
    op.run();
    if (site_) sites_.remember(*site_);
    site_.reset();
  }

  std::shared_ptr<Request> post(Call call, Transport& transport) override {
    std::optional<ChangedCall> changed;
    if (site_) {
      const PlainOps plain;
      if (site_->key == mutant_.site) changed = operator_.change(call, history_);
      history_.add(call);
    }
    if (!changed) return transport.post(std::move(call));
    took_effect_ = true;
    return post_changed(std::move(*changed), transport);
  }

 private:
  const Mutant& mutant_;
  const CallOperator& operator_;
  bool& took_effect_;
  SiteFinder sites_{false};
  std::optional<Site> site_;  // Of the collective that is being made.
  CallHistory history_;
};

struct SumOperator {
  std::string_view name = kSumInBothPasses;
};

class SumMutator final : public RankInstrument {
 public:
  SumMutator(const Mutant& mutant, const SumOperator& /*applied*/, bool& took_effect)
      : mutant_(mutant), took_effect_(took_effect) {}

  void on_op(TappedOp& op) override {
    for_each_tensor(op.arguments(), [&](const at::Tensor& tensor) { read(tensor); });
    is_at_site_ = op.is_collective() && sites_.find(op).value_or(Site()).key == mutant_.site;
    op.run();
    is_at_site_ = false;
  }

  std::shared_ptr<Request> post(Call call, Transport& transport) override {
    if (is_at_site_) sums_.add(call, mutant_.site);
    return transport.post(std::move(call));
  }

  void on_result(const std::string& /*name*/, at::Tensor& tensor) override { read(tensor); }

 private:
  void read(const at::Tensor& tensor) { took_effect_ |= !sums_.take(tensor, true).empty(); }

  const Mutant& mutant_;
  bool& took_effect_;
  SiteFinder sites_{false};
  bool is_at_site_ = false;
  ForwardSums sums_;
};

class IdentityMutator final : public RankInstrument {
 public:
  IdentityMutator(const Mutant& /*mutant*/, const IdentityOperator& applied, bool& took_effect)
      : operator_(applied), took_effect_(took_effect) {}

  void on_op(TappedOp& op) override { op.run(); }

  Identity identity() override {
    const RankContext& context = RankContext::current();
    if (operator_.last_rank_only && context.rank != context.world_size - 1) return Identity::actual;
    took_effect_ = took_effect_ || context.world_size > 1;
    return operator_.identity;
  }

 private:
  const IdentityOperator& operator_;
  bool& took_effect_;
};

using InjectionSettings = std::tuple<std::string, std::string, std::uint64_t>;

std::shared_ptr<Instrument> copy_injection(const Packed& settings);

template <typename Mutator, typename Operator>
class Mutating final : public Instrument {
 public:
  Mutating(Mutant mutant, const Operator& applied, std::shared_ptr<bool> took_effect)
      : mutant_(std::move(mutant)), operator_(applied), took_effect_(std::move(took_effect)) {}

  std::unique_ptr<RankInstrument> attach() override {
    return std::make_unique<Mutator>(mutant_, operator_, *took_effect_);
  }

  [[nodiscard]] Maker maker() const override { return copy_injection; }
  [[nodiscard]] Packed settings() const override {
    return pack(InjectionSettings(mutant_.operator_name, mutant_.op, mutant_.site));
  }
  [[nodiscard]] Packed observations() const override { return pack(*took_effect_); }
  void add_observations(const Packed& more) override { *took_effect_ |= unpack<bool>(more); }

 private:
  Mutant mutant_;
  const Operator& operator_;
  std::shared_ptr<bool> took_effect_;
};

std::shared_ptr<Instrument> copy_injection(const Packed& settings) {
  Mutant mutant;
  std::tie(mutant.operator_name, mutant.op, mutant.site) = unpack<InjectionSettings>(settings);
  const auto injection = std::make_shared<Injection>(mutant);
  return {injection, injection->options().instrument};
}

}  // namespace

Injection::Injection(const Mutant& mutant) : mutant_(mutant) {
  const auto look_among = [&]<typename Mutator>(const auto& operators) {
    for (const auto& each : operators) {
      if (each.name != mutant.operator_name) continue;
      instrument_ = std::make_shared<Mutating<Mutator, std::remove_cvref_t<decltype(each)>>>(
          mutant, each, took_effect_);
    }
  };
  look_among.operator()<OpMutator>(op_operators());
  look_among.operator()<CallMutator>(call_operators());
  look_among.operator()<IdentityMutator>(kIdentityOperators);
  static constexpr std::array kSumOperators{SumOperator()};
  look_among.operator()<SumMutator>(kSumOperators);
}

std::unique_ptr<RankInstrument> Injection::attach_around(std::unique_ptr<RankInstrument> others) {
  RankInstrument* innermost = others.get();
  while (innermost->inner) innermost = innermost->inner.get();
  const auto whole = std::ranges::find(op_operators(), mutant_.operator_name, &OpOperator::name);
  if (whole == op_operators().end()) {
    innermost->inner = instrument_->attach();
    return others;
  }
  innermost->inner = std::make_unique<OpMutator>(
      mutant_, OpOperator{.change_result = whole->change_result}, *took_effect_);
  if (!whole->change_arguments) return others;
  auto outer = std::make_unique<OpMutator>(
      mutant_, OpOperator{.change_arguments = whole->change_arguments}, *took_effect_);
  outer->inner = std::move(others);
  return outer;
}

bool Injection::took_effect() {
  return std::exchange(*took_effect_, false);
}

}  // namespace rankcheck
