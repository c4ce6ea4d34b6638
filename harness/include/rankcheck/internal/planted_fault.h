#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rankcheck {

// What checking one of rankcheck's own faulty subjects must give.
struct PlantedFault {
  std::string property;
  std::string cause;
  std::vector<int> smallest_rows;
  std::map<std::string, std::int64_t> smallest_dims;
  int cases = 200;   // The number that it takes to reach the fault.
  std::string axis;  // On a mesh, the one that it needs.
};

}  // namespace rankcheck
