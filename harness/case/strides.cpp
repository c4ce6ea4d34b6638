#include "harness/case/strides.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace rankcheck {
namespace {

Shape strides_for(const Shape& shape, Layout layout) {
  std::vector<std::size_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (layout == Layout::transposed) std::ranges::reverse(fastest_first);
  if (layout == Layout::channels_last && shape.size() > 2) {
    std::rotate(fastest_first.begin(), fastest_first.end() - 2, fastest_first.end() - 1);
  }
  Shape strides(shape.size());
  std::int64_t stride = 1;
  if (layout == Layout::sliced) stride = 2;
  for (const std::size_t axis : fastest_first) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
    // A gap after each innermost run, so that no single stride describes the whole.
    if (layout == Layout::sliced && axis == fastest_first.front()) ++stride;
  }
  return strides;
}

// The strides of axes of size 1 mean nothing, yet PyTorch's CPU batch norm misreads a gradient that
// is channels-last in memory unless they are the usual ones. That is no fault of a subject.
Layout by_usual_name(const Shape& shape, Layout layout) {
  if (layout != Layout::transposed) return layout;
  const Shape transposed = strides_for(shape, layout);
  const Shape channels_last = strides_for(shape, Layout::channels_last);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && transposed[axis] != channels_last[axis]) return layout;
  }
  return Layout::channels_last;
}

}  // namespace

Shape strides_of(const Shape& shape, Layout layout) {
  return strides_for(shape, by_usual_name(shape, layout));
}

}  // namespace rankcheck
