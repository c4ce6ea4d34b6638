#pragma once

#include <c10/core/DispatchKey.h>

namespace rankcheck {

// It lies below autograd, and eager PyTorch leaves it unused.
inline constexpr c10::DispatchKey kTapKey = c10::DispatchKey::Fake;
// As unused, and above autograd.
inline constexpr c10::DispatchKey kInstrumentKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

}  // namespace rankcheck
