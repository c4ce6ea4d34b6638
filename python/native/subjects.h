#pragma once

#include <string>
#include <vector>

#include <pybind11/pybind11.h>
#include "cli/main.h"
#include "rankcheck/declaration.h"

namespace rankcheck::python {

// From a rankcheck._declaration.Declared, with the GIL held.
Subject subject_of(const pybind11::handle& declared);

// Imports a file or a module, and returns its subjects. Throws UsageError.
std::vector<Declared> load_subjects(const std::string& target);

}  // namespace rankcheck::python
