#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "rankcheck/case.h"

namespace rankcheck {

// A case, and the subject that it was found for. The names are empty in a bare case.
struct CaseFile {
  Case test_case;
  std::string subject;
  std::string target;  // Absolute, if it is a file.
};

// Throws UsageError, naming the file, if it cannot be read or is not a case.
CaseFile read_case_file(const std::filesystem::path& path);

// Writes the case into the subject's folder under `out`, named by its content. Returns the path.
std::filesystem::path save_case_file(const std::filesystem::path& out, const CaseFile& file);

// A folder directly under `out`, whatever the subject's name holds.
std::filesystem::path subject_folder(const std::filesystem::path& out, const std::string& subject);

// The .json files at any depth, sorted. None if the folder does not exist.
std::vector<std::filesystem::path> json_files_under(const std::filesystem::path& folder);

// Writes through a rename, so that no reader sees half a file. Throws UsageError.
void write_whole_file(const std::filesystem::path& path, const std::string& content);

}  // namespace rankcheck
