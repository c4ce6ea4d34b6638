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

c10::Device claim_gpu() {
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowTF32CuDNN(false);
  return c10::impl::VirtualGuardImpl(at::kCUDA).getDevice();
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
