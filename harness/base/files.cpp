#include "harness/base/files.h"

#include <fmt/format.h>
#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

namespace rankcheck {

namespace fs = std::filesystem;

std::vector<fs::path> json_files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  if (!fs::is_directory(folder)) return files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && entry.path().extension() == ".json") files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

void write_whole_file(const fs::path& path, const std::string& content) {
  // Renaming would replace a link, a device or a pipe, where the user meant to write through it.
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  const fs::path written =
      in_place ? path
               : fs::path(fmt::format("{}.{:08x}.part", path.string(), std::random_device()()));
  error.clear();
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (!error) {
    std::ofstream stream(written, std::ios::binary);
    stream << content;
    stream.close();
    if (!stream) error.assign(errno, std::generic_category());
  }
  if (!error && !in_place) fs::rename(written, path, error);
  if (!error) return;
  std::error_code ignored;
  if (!in_place) fs::remove(written, ignored);
  throw WriteError(fmt::format("cannot write {}: {}", path.string(), error.message()));
}

std::string read_whole_file(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

bool lies_inside(const fs::path& path, const fs::path& folder) {
  const auto real = [](const fs::path& each) { return fs::weakly_canonical(fs::absolute(each)); };
  const fs::path way = real(path).lexically_relative(real(folder));
  return !way.empty() && *way.begin() != "..";
}

}  // namespace rankcheck
