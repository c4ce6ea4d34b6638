#pragma once

#include <string>
#include <vector>

#include "rankcheck/declaration.h"

namespace rankcheck::python {

// Imports a file or a module, and returns its subjects. Throws UsageError.
std::vector<Subject> load_subjects(const std::string& target);

}  // namespace rankcheck::python
