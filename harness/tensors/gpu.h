#pragma once

namespace c10 {
struct Device;
}

// GPUs, through LibTorch's device-independent interfaces, so that this needs no CUDA headers.
namespace rankcheck {

bool is_built_with_cuda();

// Asked of a child process: one that has touched CUDA can no longer fork workers that use it.
int count_gpus();

// The thread's current GPU. It turns TF32 off, so that float32 is float32.
c10::Device claim_gpu();

}  // namespace rankcheck
