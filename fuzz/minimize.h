#pragma once

#include <filesystem>
#include <vector>
#include "fuzz/corpus.h"
#include "rankcheck/check.h"

namespace rankcheck {

// Of cases that are kept for the same subjects, those that add no feature to the others. A case
// that fails, or that no subject can run, is never among them.
std::vector<std::filesystem::path> needless_files(const std::vector<Plan>& plans,
                                                  const Settings& settings,
                                                  const std::vector<CorpusFile>& files);

}  // namespace rankcheck
