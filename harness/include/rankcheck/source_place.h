#pragma once

#include <string>

namespace rankcheck {

// A span of the user's code. Lines and columns count from 1; what is not known is empty or 0.
struct SourcePlace {
  std::string file;
  int line = 0;
  int column = 0;
  int end_line = 0;
  int end_column = 0;
};

}  // namespace rankcheck
