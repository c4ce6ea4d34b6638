#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>
#include "harness/plan/plan.h"
#include "harness/store/case_file.h"

namespace rankcheck {

// A campaign's folder. See docs/nightly.md. Writers may share one: every file is named by its
// content, and written through a rename.

struct CorpusFile {
  std::filesystem::path path;
  CaseFile content;
};

// Told why a file is left out.
using Refuse = std::function<void(const std::string& message)>;

// All case files under a folder, in the order of their paths.
std::vector<CorpusFile> read_corpus(const std::filesystem::path& folder, const Refuse& refuse);

// Puts a file where it belongs. If it is there already, the two records of a finding are joined.
// Returns whether it was new.
bool add_to_corpus(const std::filesystem::path& corpus, CaseFile file);

// The folder that add_to_corpus chooses.
std::filesystem::path folder_in_corpus(const std::filesystem::path& corpus,
                                       const std::string& subject, bool of_findings);

// Whom a passing case is kept for. The correct built-ins of a family share theirs.
CaseFile corpus_file_for(const Subject& subject, const Case& test_case);

// The subject's cases, and its family's, that lie in the plan's ranges.
std::vector<Case> cases_for(const Plan& plan, const std::filesystem::path& corpus,
                            const Refuse& refuse);

// Its findings that it still claims to handle; the accepted ones first, and the fixed ones last.
std::vector<CorpusFile> findings_for(const Plan& plan, const std::filesystem::path& corpus,
                                     const Refuse& refuse);

}  // namespace rankcheck
