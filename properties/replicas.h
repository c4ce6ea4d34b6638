#pragma once

#include "harness/oracle/property.h"

namespace rankcheck {

// State that starts equal on several ranks stays equal.
Judgement judge_replicas(Trial& trial);

}  // namespace rankcheck
