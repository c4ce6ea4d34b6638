#include "harness/taps/noise.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "harness/base/random.h"
#include "harness/case/precision.h"
#include "harness/taps/op_traits.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

using Kind = OpTraits::Kind;

// Adding n equal terms in a loop can be n/2 roundoffs off, in an accumulator of float32 or wider.
// The tolerance's margin of 128 covers that up to this many terms.
constexpr double kTermsPerRoundoff = 256;

bool takes_noise(const at::Tensor& tensor) {
  return has_plain_storage(tensor) && tensor.numel() > 0 &&
         (tensor.scalar_type() == at::kDouble || tensor.scalar_type() == at::kFloat);
}

// Calls `visit` with the elements of a tensor that has no gaps, in memory order.
template <typename Visit>
auto with_elements(const at::Tensor& dense, const Visit& visit) {
  const auto count = static_cast<std::size_t>(dense.numel());
  if (dense.scalar_type() == at::kDouble) return visit(std::span(dense.data_ptr<double>(), count));
  return visit(std::span(dense.data_ptr<float>(), count));
}

at::Tensor without_gaps(const at::Tensor& tensor) {
  return (tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous()).cpu();
}

bool holds_whole_numbers(const at::Tensor& tensor) {
  constexpr double kExactInEveryDtype = 256;
  return with_elements(without_gaps(tensor), [](auto elements) {
    return std::ranges::all_of(elements, [](double value) {
      return std::isinf(value) ||
             (std::abs(value) <= kExactInEveryDtype && value == std::floor(value));
    });
  });
}

class NoiseTap final : public Tap {
 public:
  NoiseTap(const Noise& noise, int rank, OpSummary& ops)
      : per_op_(noise.amplitude * precision_of(noise.dtype).roundoff),
        per_term_(noise.amplitude *
                  precision_of(is_half(noise.dtype) ? Dtype::float32 : noise.dtype).roundoff /
                  kTermsPerRoundoff),
        absolute_(noise.amplitude * precision_of(noise.dtype).underflow),
        random_(Random(noise.seed).at(rank)),
        ops_(ops) {}

  void on_op(TappedOp& op) override {
    const OpTraits& traits = traits_of(op.handle());
    if (traits.kind == Kind::untouched || traits.is_of_scaler) {
      op.run();
      return;
    }
    std::optional<PlainOps> plain(std::in_place);
    const auto terms =
        static_cast<double>(traits.magnitudes ? longest_sum(traits, op.arguments()) : 1);
    relative_ = std::max(per_op_, per_term_ * terms);
    bool exact = true;
    if (traits.kind != Kind::creates) {
      for_each_tensor(op.arguments(), [&](const at::Tensor& t) { exact = exact && is_exact(t); });
    }
    ops_.has_kinks = ops_.has_kinks || (traits.has_kink && !exact);
    const bool rounds = traits.kind == Kind::computes;
    if (rounds && !exact) perturb_arguments(op, traits);
    std::vector<c10::IValue> arguments;
    if (traits.magnitudes) arguments.assign(op.arguments().begin(), op.arguments().end());
    if (op.draws()) plain.reset();  // A DrawTap must see the ops that it is made of.
    op.run();
    plain.emplace();
    bool perturbed = false;
    for_each_tensor(op.results(), [&](const at::Tensor& result) {
      if (!takes_noise(result)) return;
      if (exact && holds_whole_numbers(result)) {
        exact_.insert(result.storage().unsafeGetStorageImpl());
        return;
      }
      exact_.erase(result.storage().unsafeGetStorageImpl());
      if (rounds) perturb(result);
      perturbed = rounds;
    });
    if (perturbed && traits.magnitudes) add_fused_error(op, traits, arguments);
  }

 private:
  // Masks, labels and counts that were built in floating point, and owe nothing to the inputs.
  // The values are looked at again because a freed storage's address can come back.
  [[nodiscard]] bool is_exact(const at::Tensor& tensor) const {
    return !takes_noise(tensor) || (exact_.contains(tensor.storage().unsafeGetStorageImpl()) &&
                                    holds_whole_numbers(tensor));
  }

  void perturb_arguments(TappedOp& op, const OpTraits& traits) {
    for (std::size_t i = 0; i < traits.writes.size(); ++i) {
      c10::IValue& argument = op.arguments()[i];
      if (!argument.isTensor() || is_exact(argument.toTensor())) continue;
      if (!traits.writes[i]) argument = argument.toTensor().clone();
      perturb(argument.toTensor());
    }
  }

  // One draw for each element and one for the whole tensor, since rounding errors are correlated.
  // Zeros stay zero, and no sign changes.
  void perturb(const at::Tensor& tensor) {
    const at::Tensor dense = without_gaps(tensor);
    const double common = random_.symmetric();
    with_elements(dense, [&]<typename Real>(std::span<Real> elements) {
      for (Real& element : elements) {
        if (element == 0 || !std::isfinite(element)) continue;
        const double size = std::abs(element);
        const double shift = ((relative_ * size) + absolute_) * (random_.symmetric() + common);
        element = std::copysign(static_cast<Real>(std::max(size + shift, 0.0)), element);
      }
    });
    if (!dense.is_same(tensor)) tensor.copy_(dense);
  }

  // Adds a draw for each element of the magnitude, one for each column and one for the tensor.
  void add_fused_error(TappedOp& op, const OpTraits& traits,
                       std::span<const c10::IValue> arguments) {
    const std::vector<at::Tensor> magnitudes =
        traits.magnitudes(op.handle(), arguments, op.results());
    for (std::size_t i = 0; i < magnitudes.size(); ++i) {
      const at::Tensor& result = op.results()[i].toTensor();
      if (!takes_noise(result) || !takes_noise(magnitudes[i])) continue;
      const at::Tensor error = magnitudes[i].contiguous().cpu();
      const double common = random_.symmetric();
      std::vector<double> columns(error.dim() > 1 ? error.size(-1) : 1);
      if (columns.size() > 1) std::ranges::generate(columns, [&] { return random_.symmetric(); });
      with_elements(error, [&]<typename Real>(std::span<Real> elements) {
        for (std::size_t at = 0; at < elements.size(); ++at) {
          const double draw = random_.symmetric() + columns[at % columns.size()] + common;
          elements[at] = std::isfinite(elements[at]) ? elements[at] * relative_ * draw : 0;
        }
      });
      result.add_(error.to(result.device()));
    }
  }

  double per_op_;
  double per_term_;
  double relative_ = 0;  // For the current op.
  double absolute_;
  Random random_;
  OpSummary& ops_;
  std::unordered_set<const c10::StorageImpl*> exact_;
};

}  // namespace

std::unique_ptr<Tap> make_noise_tap(const Noise& noise, int rank, OpSummary& ops) {
  return std::make_unique<NoiseTap>(noise, rank, ops);
}

}  // namespace rankcheck
