#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "harness/taps/tap.h"

namespace rankcheck {

// The argument's value, if that is a small constant such as code adds or clamps to. Code takes a
// larger one in a narrow dtype, up to that dtype's own.
std::optional<double> eps_in(std::string_view op, const c10::Argument& argument,
                             const c10::IValue& value);

// Keeps a float64 twin of each narrow tensor, and makes every op compute on the twins. The code
// sees its own dtypes and takes its own path for them, but nothing that it computes is rounded.
//
// A real tensor holds its twin's values, rounded. Where it does not, something has written to it
// behind the dispatcher, and the twin follows.
class Shadows final : public Tap {
 public:
  // See RunOptions::variation.
  Shadows(int variation, bool drops_eps) : variation_(variation), drops_eps_(drops_eps) {}

  // The twin, with the same strides; or the tensor itself, if it has none.
  at::Tensor of(const at::Tensor& tensor);
  // Writes to a tensor and to its twin.
  void store(const at::Tensor& tensor, const at::Tensor& values);

  void on_op(TappedOp& op) override;

 private:
  struct Twin {
    c10::weak_intrusive_ptr<c10::StorageImpl> real;  // So that its address stays its own.
    at::ScalarType type;
    at::Tensor elements;
  };

  at::Tensor unchecked_twin_of(const at::Tensor& tensor);
  [[nodiscard]] at::Tensor widened(const at::Tensor& rounded) const;
  // False if none of the op's arguments is narrow.
  bool widen_arguments(TappedOp& op, torch::jit::Stack& wide);
  void store_all(c10::IValue& real, const c10::IValue& wide);

  int variation_;
  bool drops_eps_;
  std::unordered_map<const c10::StorageImpl*, Twin> twins_;
  std::size_t next_sweep_ = 64;
};

}  // namespace rankcheck
