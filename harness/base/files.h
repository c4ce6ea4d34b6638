#pragma once

#include <filesystem>
#include <string>
#include <vector>
#include "rankcheck/errors.h"

namespace rankcheck {

class WriteError : public UsageError {
 public:
  using UsageError::UsageError;
};

// Writes through a rename, so that no reader sees half a file. Throws WriteError.
void write_whole_file(const std::filesystem::path& path, const std::string& content);

// Empty for a file that cannot be read.
std::string read_whole_file(const std::filesystem::path& path);

// The .json files at any depth, sorted. None if the folder does not exist.
std::vector<std::filesystem::path> json_files_under(const std::filesystem::path& folder);

// At any depth, and through links.
bool lies_inside(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace rankcheck
