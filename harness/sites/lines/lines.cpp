#include "harness/sites/lines/lines.h"

#include <cpptrace/basic.hpp>

namespace rankcheck {

extern "C" void rankcheck_lines_at(std::uintptr_t address, std::vector<SourcePlace>& places) {
  for (const cpptrace::stacktrace_frame& frame : cpptrace::raw_trace{{address}}.resolve()) {
    if (!frame.line.has_value()) continue;
    places.push_back({.file = frame.filename, .line = static_cast<int>(frame.line.value())});
  }
}

}  // namespace rankcheck
