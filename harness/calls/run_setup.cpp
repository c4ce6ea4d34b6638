#include "harness/calls/run_setup.h"

namespace rankcheck {

RunSetup& RunSetup::current() {
  static RunSetup setup;
  return setup;
}

}  // namespace rankcheck
