#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

namespace rankcheck {

using Json = nlohmann::ordered_json;

// Indented, but with each list of numbers on one line. Invalid UTF-8 is replaced.
std::string readable_json(const Json& json);

// Within the limits of size and nesting. Throws UsageError, whose message does not name the file.
Json parse_json_file(const std::filesystem::path& path, std::uintmax_t most_bytes);

}  // namespace rankcheck
