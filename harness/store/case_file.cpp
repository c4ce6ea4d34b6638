#include "harness/store/case_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>

#include <fmt/ranges.h>
#include <array>
#include <random>
#include "harness/base/json_field.h"
#include "harness/base/random.h"
#include "harness/case/json.h"
#include "harness/case/limits.h"
#include "harness/store/target.h"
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

constexpr std::array<std::pair<const char*, std::string FindingRecord::*>, 8> kRecordFields{
    {{"property", &FindingRecord::property},
     {"cause", &FindingRecord::cause},
     {"signature", &FindingRecord::signature},
     {"backend", &FindingRecord::backend},
     {"first_seen", &FindingRecord::first_seen},
     {"accepted", &FindingRecord::accepted},
     {"fixed", &FindingRecord::fixed},
     {"origin", &FindingRecord::origin}}};

constexpr std::array<std::pair<const char*, std::set<std::string> FindingRecord::*>, 2>
    kRecordLists{{{"covers", &FindingRecord::covers}, {"behind", &FindingRecord::behind}}};

std::optional<FindingRecord> take_record(Json& json) {
  if (!json.contains("finding")) return std::nullopt;
  Json& fields = json["finding"];
  if (!fields.is_object()) throw UsageError("finding must be an object");
  FindingRecord record;
  for (const auto& [key, member] : kRecordFields) record.*member = take_text(fields, key);
  for (const auto& [key, member] : kRecordLists) {
    if (!fields.contains(key)) continue;
    for (const Field& item : Field(fields, "finding", "").at(key).items()) {
      (record.*member).insert(item.text());
    }
    fields.erase(key);
  }
  if (!fields.empty())
    throw UsageError(fmt::format("unknown field finding.{}", fields.begin().key()));
  json.erase("finding");
  return record;
}

}  // namespace

bool CaseFile::is_for(const std::string& name, const std::string& other_target) const {
  return subject == name &&
         is_same_target(target_in_project.empty() ? target : target_in_project, other_target);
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
    std::error_code absent;
    if (fs::is_regular_file(nearby, absent)) file.target = fs::canonical(nearby).string();
    file.target_in_project = take_text(json, "target_in_project");
    if (fs::exists(file.target, absent)) file.target_in_project.clear();
    file.finding = take_record(json);
    file.test_case = case_from_json(json);
    return file;
  } catch (const std::system_error& error) {
    throw refusal(error.code().message());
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
    const std::string portable =
        file.target_in_project.empty() ? portable_target(file.target) : file.target_in_project;
    if (portable != file.target) json["target_in_project"] = portable;
  }
  for (const auto& [key, member] : kRecordFields) {
    if (file.finding && !((*file.finding).*member).empty())
      json["finding"][key] = (*file.finding).*member;
  }
  for (const auto& [key, member] : kRecordLists) {
    if (file.finding && !((*file.finding).*member).empty()) {
      json["finding"][key] = (*file.finding).*member;
    }
  }
  write_whole_file(path, readable_json(json));
}

fs::path save_case_file(const fs::path& folder, const CaseFile& file) {
  const fs::path path = case_file_path(folder, file);
  write_case_file(path, file);
  return path;
}

fs::path case_file_path(const fs::path& folder, const CaseFile& file) {
  std::string content = readable_json(case_to_json(file.test_case)) + file.subject +
                        fs::path(file.target).filename().string();
  if (file.finding) {
    content += file.finding->signature + fmt::format("{}", fmt::join(file.finding->behind, ","));
  }
  const auto is_anothers = [&](const fs::path& path) {
    try {
      if (!fs::exists(path)) return false;
      const CaseFile there = read_case_file(path);
      const auto origin = [](const CaseFile& each) {
        return each.finding.value_or(FindingRecord()).origin;
      };
      if (!origin(there).empty() && !origin(file).empty() && origin(there) != origin(file))
        return true;
      return !there.is_for(file.subject,
                           file.target_in_project.empty() ? file.target : file.target_in_project);
    } catch (const UsageError&) {
      return false;  // What is damaged is replaced.
    }
  };
  // Files of one name in two folders may have the same case, and so may two exceptions.
  while (is_anothers(folder / (short_hash(content) + ".json"))) content += '+';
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

}  // namespace rankcheck
