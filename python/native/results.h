#pragma once

#include <pybind11/pybind11.h>
#include "harness/report/report.h"

namespace rankcheck::python {

// The report's one subject, as a rankcheck.Result. With the GIL held.
pybind11::object result_of(const Report& report);

}  // namespace rankcheck::python
