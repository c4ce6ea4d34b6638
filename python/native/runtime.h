#pragma once

#include <torch/csrc/utils/pybind.h>

#include <memory>
#include <type_traits>

#include "rankcheck/declaration.h"

namespace rankcheck::python {

// A Python object that C++ may copy and destroy without holding the GIL.
using Handle = std::shared_ptr<py::object>;
Handle keep(py::object object);

// Throws what the engine expects for a Python exception: UsageError, Interrupted or SubjectError.
[[noreturn]] void rethrow(const py::error_already_set& error);

// Calls into Python from any thread.
template <typename Call>
std::invoke_result_t<Call> with_python(const Call& call) {
  const py::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const py::error_already_set& error) {
    rethrow(error);
  }
}

// From a rankcheck._places.Place.
SourcePlace place_of(const py::handle& place);

int fork_interpreter();
// In each process that runs subjects.
void prepare_process();

// The factory of a rankcheck._implementation.Implementation.
Factory factory_of(const py::object& implementation);

}  // namespace rankcheck::python
