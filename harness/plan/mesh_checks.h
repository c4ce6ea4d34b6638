#pragma once

#include "rankcheck/declaration.h"

namespace rankcheck {

// Throws UsageError for a mesh, a layout or an output that makes no sense. The signature has its
// defaults.
void check_mesh(const Signature& signature, const Declaration& declaration);

}  // namespace rankcheck
