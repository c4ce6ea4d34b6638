#include "harness/base/json.h"

#include <fmt/format.h>
#include <algorithm>
#include <fstream>
#include <set>
#include <system_error>
#include <vector>
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

// A case file nests five deep, and a report nine.
constexpr int kDeepestNesting = 16;

void write_readable(const Json& json, const std::string& indent, std::string& out) {
  const auto dump = [](const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  if (!json.is_structured() || json.empty()) {
    out += dump(json);
    return;
  }
  const bool one_line = json.is_array() && std::ranges::all_of(json, &Json::is_number);
  const std::string inner = indent + "  ";
  out += json.is_array() ? '[' : '{';
  bool first = true;
  for (const auto& [key, value] : json.items()) {
    if (!first) out += one_line ? ", " : ",";
    if (!one_line) out += '\n' + inner;
    if (json.is_object()) out += dump(key) + ": ";
    write_readable(value, inner, out);
    first = false;
  }
  if (!one_line) out += '\n' + indent;
  out += json.is_array() ? ']' : '}';
}

Json parse_within_limits(const std::filesystem::path& path, std::uintmax_t most_bytes) {
  if (std::filesystem::file_size(path) > most_bytes) {
    throw UsageError(fmt::format("it is larger than the limit of {} MiB", most_bytes >> 20));
  }
  std::ifstream stream(path);
  if (!stream) throw std::system_error(errno, std::generic_category());
  std::vector<std::set<std::string>> keys;
  const auto guard = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json& parsed) {
    using Event = nlohmann::json::parse_event_t;
    constexpr std::size_t kMostKeys = 1000;
    if (depth > kDeepestNesting) {
      throw UsageError(fmt::format("it nests deeper than the limit of {}", kDeepestNesting));
    }
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event != Event::key) return true;
    if (!keys.back().insert(parsed.get<std::string>()).second) {
      throw UsageError(fmt::format("the field {} is given twice", parsed.dump()));
    }
    if (keys.back().size() > kMostKeys) {
      throw UsageError(fmt::format("an object has more than the limit of {} fields", kMostKeys));
    }
    return true;
  };
  return nlohmann::json::parse(stream, guard, /*allow_exceptions=*/true, /*ignore_comments=*/true);
}

// The parser tells only how many bytes it had read.
std::string place_of_byte(const std::filesystem::path& path, std::size_t byte) {
  std::ifstream stream(path, std::ios::binary);
  int line = 1;
  char letter = 0;
  for (std::size_t read = 1; read < byte && stream.get(letter); ++read)
    line += letter == '\n' ? 1 : 0;
  return stream.peek() == EOF ? "it ends too early" : fmt::format("see line {}", line);
}

}  // namespace

std::string readable_json(const Json& json) {
  std::string out;
  write_readable(json, "", out);
  return out + '\n';
}

Json parse_json_file(const std::filesystem::path& path, std::uintmax_t most_bytes) {
  try {
    return parse_within_limits(path, most_bytes);
  } catch (const std::system_error& error) {
    throw UsageError(error.code().message());
  } catch (const Json::parse_error& error) {
    throw UsageError("it is not valid JSON in UTF-8; " + place_of_byte(path, error.byte));
  } catch (const Json::out_of_range&) {
    throw UsageError("it is not valid JSON: a number in it is too large");
  }
}

}  // namespace rankcheck
