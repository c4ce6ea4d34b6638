#pragma once

#include <torch/csrc/utils/pybind.h>

#include <cstdint>
#include <string>
#include "harness/record/call_summary.h"

// Where the user's code is on the calling thread's Python stack. All of these need the GIL. They
// are asked at each collective, and by mutants at each op, which is too often for Python.
namespace rankcheck::python {

// The innermost line outside PyTorch, and the subject's own line that led to it.
CallOrigin current_origin();

// The innermost frame outside PyTorch. None if autograd, DDP or rankcheck is making the call.
py::object subjects_frame();

// Names the instruction that a frame is at, alike in every process. It is 0 for None.
std::uint64_t code_point_of(const py::object& frame);

}  // namespace rankcheck::python
