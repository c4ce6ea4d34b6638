#pragma once

#include "rankcheck/signature.h"

namespace rankcheck {

// Spells out what a signature says in short, or by the names of its inputs. The rest of the engine
// reads only the long forms.
Signature with_defaults(Signature signature);

// Those that its tensors name, in that order.
std::vector<std::string> named_axes(const Signature& signature);

}  // namespace rankcheck
