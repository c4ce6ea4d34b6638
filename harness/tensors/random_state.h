#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>

#include <optional>

// PyTorch's generators, which are process-wide: the CPU's, and `device`'s if that is a GPU.
namespace rankcheck {

void seed_generators(at::Device device, std::uint32_t seed);

// It changes with every draw from the CPU's.
std::uint64_t generator_position();

// Puts them back as they were, whatever other ranks have drawn since.
class KeptRandomState {
 public:
  explicit KeptRandomState(at::Device device);
  ~KeptRandomState();
  KeptRandomState(const KeptRandomState&) = delete;
  KeptRandomState& operator=(const KeptRandomState&) = delete;

 private:
  at::CPUGeneratorImpl* cpu_ = at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
  at::mt19937 engine_ = cpu_->engine();
  std::optional<float> next_float_ = cpu_->next_float_normal_sample();
  std::optional<double> next_double_ = cpu_->next_double_normal_sample();
  at::Generator gpu_;
  at::Tensor gpu_state_;
};

}  // namespace rankcheck
