#pragma once

#include "harness/case/array.h"
#include "rankcheck/case.h"

namespace rankcheck {

// The strides of a tensor of this shape in this layout.
Shape strides_of(const Shape& shape, Layout layout);

}  // namespace rankcheck
