#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <optional>
#include <set>
#include "harness/base/files.h"
#include "harness/case/json.h"
#include "rankcheck/case.h"
#include "rankcheck/declaration.h"
#include "rankcheck/errors.h"
#include "rankcheck/result.h"

namespace rankcheck {

// What a campaign keeps of a finding, beside its case.
struct FindingRecord {
  std::string property;
  std::string cause;
  std::string signature;
  std::string backend;  // Set if the case holds on the simulator.
  std::string first_seen;
  std::string accepted;  // The reason.
  std::string fixed;     // When its case was first seen to hold.
  std::string origin;    // For a failure of the run. See origin_of.
  // The tensors or the property that this fault makes wrong, and those behind which it was found.
  std::set<std::string> covers;
  std::set<std::string> behind;
};

// A case, and the subject that it was found for. The names are empty in a bare case.
struct CaseFile {
  Case test_case;
  std::string subject;
  std::string target;  // Absolute, if it is a file.
  std::optional<FindingRecord> finding;
  std::string target_in_project;  // See portable_target. Set where `target` is not on this machine.

  [[nodiscard]] bool is_for(const std::string& name, const std::string& other_target) const;
};

// Throws UsageError, naming the file, if it cannot be read or is not a case.
CaseFile read_case_file(const std::filesystem::path& path);

// These throw WriteError. The second names the file by its content, and returns the path.
void write_case_file(const std::filesystem::path& path, const CaseFile& file);
std::filesystem::path save_case_file(const std::filesystem::path& folder, const CaseFile& file);

std::filesystem::path case_file_path(const std::filesystem::path& folder, const CaseFile& file);

// Saves the smallest case, and the script beside it, and notes their paths in the finding.
void save_finding(Finding& finding, const std::filesystem::path& folder, const Subject& subject,
                  const std::optional<FindingRecord>& record = {});

// A folder directly under `out`, whatever the subject's name holds.
std::filesystem::path subject_folder(const std::filesystem::path& out, const std::string& subject);

}  // namespace rankcheck
