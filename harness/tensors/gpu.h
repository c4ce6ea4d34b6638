#pragma once

namespace c10 {
struct Device;
}

// GPUs, through LibTorch's device-independent interfaces, so that this needs no CUDA headers.
namespace rankcheck {

bool is_built_with_cuda();

// Asked of a child process: one that has touched CUDA can no longer fork workers that use it.
int count_gpus();

// Makes float32 float32, whichever of PyTorch's switches a program has set.
void turn_tf32_off();

// The thread's current GPU, with TF32 off.
c10::Device claim_gpu();

// Waits for the device's work. False if that fails, as it does for ever after a device-side assert.
bool still_works(c10::Device device);

}  // namespace rankcheck
