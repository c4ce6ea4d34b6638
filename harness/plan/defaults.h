#pragma once

#include "rankcheck/signature.h"

namespace rankcheck {

// Spells out what a signature says in short, or by the names of its inputs. The rest of the engine
// reads only the long forms.
Signature with_defaults(Signature signature);

}  // namespace rankcheck
