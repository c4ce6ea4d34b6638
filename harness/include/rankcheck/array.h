#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rankcheck {

// A tensor's numbers in row-major order, whatever its dtype and strides were.
struct Array {
  std::vector<std::int64_t> shape;
  std::vector<double> data;

  bool operator==(const Array&) const = default;
};

using NamedArrays = std::map<std::string, Array>;

}  // namespace rankcheck
