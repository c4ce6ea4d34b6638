#include "harness/store/case_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>

#include <array>
#include <random>
#include "harness/case/json.h"
#include "harness/case/limits.h"
#include "harness/base/random.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

std::string short_hash(const std::string& content) {
  return fmt::format("{:010x}", Random(0).at(content).next() >> 24);
}

std::string take_text(Json& json, const std::string& key) {
  if (!json.is_object() || !json.contains(key)) return "";
  if (!json[key].is_string()) throw UsageError(fmt::format("{} must be a string", key));
  auto text = json[key].get<std::string>();
  json.erase(key);
  return text;
}

constexpr std::array<std::pair<const char*, std::string FindingRecord::*>, 7> kRecordFields{
    {{"property", &FindingRecord::property},
     {"cause", &FindingRecord::cause},
     {"signature", &FindingRecord::signature},
     {"backend", &FindingRecord::backend},
     {"first_seen", &FindingRecord::first_seen},
     {"accepted", &FindingRecord::accepted},
     {"fixed", &FindingRecord::fixed}}};

std::optional<FindingRecord> take_record(Json& json) {
  if (!json.contains("finding")) return std::nullopt;
  Json& fields = json["finding"];
  if (!fields.is_object()) throw UsageError("finding must be an object");
  FindingRecord record;
  for (const auto& [key, member] : kRecordFields) record.*member = take_text(fields, key);
  if (!fields.empty())
    throw UsageError(fmt::format("unknown field finding.{}", fields.begin().key()));
  json.erase("finding");
  return record;
}

}  // namespace

Json parse_json_file(const fs::path& path, std::uintmax_t most_bytes) {
  if (fs::file_size(path) > most_bytes) {
    throw UsageError(fmt::format("it is larger than the limit of {} MiB", most_bytes >> 20));
  }
  std::ifstream stream(path);
  if (!stream) throw std::system_error(errno, std::generic_category());
  std::vector<std::set<std::string>> keys;
  const auto guard = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json& parsed) {
    using Event = nlohmann::json::parse_event_t;
    constexpr std::size_t kMostKeys = 1000;
    if (depth > limits::kNesting) {
      throw UsageError(fmt::format("it nests deeper than the limit of {}", limits::kNesting));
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

CaseFile read_case_file(const fs::path& path) {
  const auto refusal = [&](std::string_view reason) {
    return UsageError(fmt::format("cannot read the case file {}: {}", path.string(), reason));
  };
  try {
    Json json = parse_json_file(path, limits::kFileBytes);
    CaseFile file{.subject = take_text(json, "subject"), .target = take_text(json, "target")};
    // The path from the file comes first, so that a project can be moved or cloned.
    const fs::path nearby = path.parent_path() / take_text(json, "target_from_here");
    if (fs::is_regular_file(nearby)) file.target = fs::canonical(nearby).string();
    file.finding = take_record(json);
    file.test_case = case_from_json(json);
    return file;
  } catch (const std::system_error& error) {
    throw refusal(error.code().message());
  } catch (const nlohmann::json::exception& error) {
    const std::string_view text = error.what();
    throw refusal(fmt::format("it is not valid JSON:{}", text.substr(text.find(']') + 1)));
  } catch (const UsageError& error) {
    throw refusal(error.what());
  }
}

void write_case_file(const fs::path& path, const CaseFile& file) {
  Json json = case_to_json(file.test_case);
  if (!file.subject.empty()) json["subject"] = file.subject;
  if (!file.target.empty()) json["target"] = file.target;
  if (fs::path(file.target).is_absolute()) {
    json["target_from_here"] =
        fs::proximate(file.target, fs::absolute(path).parent_path()).string();
  }
  for (const auto& [key, member] : kRecordFields) {
    if (file.finding && !((*file.finding).*member).empty())
      json["finding"][key] = (*file.finding).*member;
  }
  write_whole_file(path, readable_json(json));
}

fs::path save_case_file(const fs::path& folder, const CaseFile& file) {
  const fs::path path = case_file_path(folder, file);
  write_case_file(path, file);
  return path;
}

fs::path case_file_path(const fs::path& folder, const CaseFile& file) {
  const std::string content = readable_json(case_to_json(file.test_case)) + file.subject +
                              fs::path(file.target).filename().string() +
                              (file.finding ? file.finding->signature : "");
  return folder / (short_hash(content) + ".json");
}

void save_finding(Finding& finding, const fs::path& folder, const Subject& subject,
                  const std::optional<FindingRecord>& record) {
  fs::path path = save_case_file(folder, {.test_case = finding.smallest,
                                          .subject = subject.name,
                                          .target = subject.target,
                                          .finding = record});
  finding.case_file = path;
  if (finding.script.empty()) return;
  write_whole_file(path.replace_extension(".py"), finding.script);
  finding.script_file = path;
}

fs::path subject_folder(const fs::path& out, const std::string& subject) {
  constexpr std::size_t kLongest = 100;
  std::string name;
  for (const char letter : subject.substr(0, kLongest)) {
    const bool plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
    if (plain) {
      name += letter;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  return out / (name.empty() ? short_hash(subject) : name);
}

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

}  // namespace rankcheck
