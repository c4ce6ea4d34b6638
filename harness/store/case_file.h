#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <optional>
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
};

// A case, and the subject that it was found for. The names are empty in a bare case.
struct CaseFile {
  Case test_case;
  std::string subject;
  std::string target;  // Absolute, if it is a file.
  std::optional<FindingRecord> finding;
};

class WriteError : public UsageError {
 public:
  using UsageError::UsageError;
};

// Within the limits of size and nesting. Throws UsageError, std::system_error or Json::exception.
Json parse_json_file(const std::filesystem::path& path, std::uintmax_t most_bytes);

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

// The .json files at any depth, sorted. None if the folder does not exist.
std::vector<std::filesystem::path> json_files_under(const std::filesystem::path& folder);

// Writes through a rename, so that no reader sees half a file. Throws WriteError.
void write_whole_file(const std::filesystem::path& path, const std::string& content);

}  // namespace rankcheck
