#pragma once

#include "harness/runner/session.h"

namespace rankcheck {

// Searches, and then probes if the settings ask for it.
SubjectResult check_plan(const Plan& plan, const Settings& settings, const Progress& progress);

}  // namespace rankcheck
