#include "cli/output.h"

#include <cstdio>
#include "harness/report/table.h"

namespace rankcheck {

void say(const std::string& text) {
  std::fputs(printable(text).c_str(), stdout);
  std::fflush(stdout);
}

void complain(const std::string& message) {
  std::fputs(("rankcheck: " + printable(message) + "\n").c_str(), stderr);
}

}  // namespace rankcheck
