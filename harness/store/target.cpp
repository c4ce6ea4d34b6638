#include "harness/store/target.h"

#include <filesystem>

namespace rankcheck {

std::string portable_target(const std::string& target) {
  const std::filesystem::path file = target;
  std::error_code ignored;
  if (!file.is_absolute() || !exists(file, ignored)) return target;
  for (auto folder = file.parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    if (exists(folder / ".git", ignored)) return file.lexically_relative(folder);
  }
  return target;
}

bool is_same_target(const std::string& one, const std::string& other) {
  const std::filesystem::path a = portable_target(one);
  const std::filesystem::path b = portable_target(other);
  const auto is_elsewhere = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return path.is_absolute() && !exists(path, ignored);
  };
  if (a == b) return true;
  if (a.is_absolute() == b.is_absolute()) {
    return a.filename() == b.filename() && (is_elsewhere(a) || is_elsewhere(b));
  }
  const auto& [whole, tail] = a.is_absolute() ? std::pair(a, b) : std::pair(b, a);
  return whole.string().ends_with("/" + tail.string());
}

}  // namespace rankcheck
