#include "harness/tensors/gpu.h"

#include <ATen/Context.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/base/process.h"

namespace rankcheck {

bool is_built_with_cuda() {
  return at::detail::getCUDAHooks().isBuilt();
}

void turn_tf32_off() {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(false);
  context.setAllowTF32CuDNN(false);
  // Those leave convolutions to inherit torch.backends.fp32_precision.
  for (const at::Float32Op op : {at::Float32Op::MATMUL, at::Float32Op::CONV, at::Float32Op::RNN}) {
    context.setFloat32Precision(at::Float32Backend::CUDA, op, at::Float32Precision::IEEE);
  }
}

c10::Device claim_gpu() {
  at::globalContext().lazyInitDevice(at::kCUDA);
  turn_tf32_off();
  return c10::impl::VirtualGuardImpl(at::kCUDA).getDevice();
}

bool still_works(c10::Device device) {
  try {
    if (!device.is_cpu())
      c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
    return true;
  } catch (const c10::Error&) {
    return false;
  }
}

int count_gpus() {
  if (!is_built_with_cuda()) return 0;
  const auto count = make_process_shared<int>();
  const CapturedOutput unread;
  const pid_t child =
      start_child([&] { *count = static_cast<int>(at::getNumGPUs()); }, unread.descriptor());
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return *count;
}

}  // namespace rankcheck
