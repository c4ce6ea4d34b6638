#include "harness/runner/check.h"
#include "cli/lineup.h"

namespace rankcheck {

ExitStatus run_check(const Invocation& invocation) {
  return Lineup(invocation).run_each(check_plan);
}

}  // namespace rankcheck
