#pragma once

#include <torch/csrc/utils/pybind.h>

namespace rankcheck::python {

// From now on, `apply` of any autograd class calls `hook(the_class, ...)`. That holds for an alias
// too, such as `quantise = Round.apply`, however long ago it was made. Returns PyTorch's own class
// method of their C `base`, for the hook to call. Call it at most once in a process.
pybind11::object intercept_apply(const pybind11::type& base, const pybind11::function& hook);

}  // namespace rankcheck::python
