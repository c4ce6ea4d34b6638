#include "harness/runner/check.h"
#include "cli/selection.h"

namespace rankcheck {

ExitStatus run_check(const Invocation& invocation) {
  return Selection(invocation).run_each(check_plan).status();
}

}  // namespace rankcheck
