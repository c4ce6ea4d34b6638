#pragma once

#include <torch/csrc/utils/pybind.h>

#include <memory>

#include "harness/plan/runtime.h"

namespace rankcheck::python {

// For a rankcheck._declaration.Declared, with the GIL held.
std::shared_ptr<Runtime> runtime_of(const pybind11::handle& declared);

// What rankcheck's Python tells the engine of a subject's habits, and asks of its groups.
void bind_habits(pybind11::module_& native);

}  // namespace rankcheck::python
