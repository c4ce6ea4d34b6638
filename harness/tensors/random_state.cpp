#include "harness/tensors/random_state.h"

#include <ATen/Context.h>

namespace rankcheck {

void seed_generators(at::Device device, std::uint32_t seed) {
  at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(seed);
  if (!device.is_cpu())
    at::Generator(at::globalContext().defaultGenerator(device)).set_current_seed(seed);
}

std::uint64_t generator_position() {
  const at::mt19937_data_pod state =
      at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>()->engine().data();
  return (std::uint64_t{state.state_[0]} << 32U) | state.next_;
}

KeptRandomState::KeptRandomState(at::Device device) {
  if (device.is_cpu()) return;
  gpu_ = at::globalContext().defaultGenerator(device);
  gpu_state_ = gpu_.get_state();
}

KeptRandomState::~KeptRandomState() {
  cpu_->set_engine(engine_);
  cpu_->set_next_float_normal_sample(next_float_);
  cpu_->set_next_double_normal_sample(next_double_);
  if (gpu_.defined()) gpu_.set_state(gpu_state_);
}

}  // namespace rankcheck
