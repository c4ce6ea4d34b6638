#pragma once

#include <string>
#include <vector>
#include "fuzz/triage.h"

namespace rankcheck {

struct CampaignOutcome {
  std::vector<SubjectResult> results;
  std::string write_error;  // If set, the campaign ended early because of it.
};

// Fuzzes the subjects in turns, until the settings' time or cases are spent, or an interrupt.
CampaignOutcome run_campaign(const std::vector<Plan>& plans, const CampaignContext& context);

}  // namespace rankcheck
