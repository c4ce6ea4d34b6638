#include "cli/targets.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "harness/base/text.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

bool is_library(const std::string& source) {
  return source.ends_with(".so") ||
         fs::path(source).filename().string().find(".so.") != std::string::npos;
}

std::vector<Subject> load_library(const std::string& path) {
  const auto known = std::ssize(registered_subjects());
  if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    throw UsageError(fmt::format("cannot load the library: {}", dlerror()));
  }
  return {registered_subjects().begin() + known, registered_subjects().end()};
}

// A name also stands for its variants, and a family's for its built-ins.
std::vector<Subject> matching(std::vector<Subject> subjects, const std::string& pattern) {
  std::erase_if(subjects, [&](const Subject& subject) {
    return !glob_matches(pattern, subject.name) && !subject.name.starts_with(pattern + "[") &&
           !subject.name.starts_with(pattern + "/");
  });
  return subjects;
}

std::vector<std::string> names_of(const std::vector<Subject>& subjects) {
  std::vector<std::string> names;
  std::ranges::transform(subjects, std::back_inserter(names), &Subject::name);
  return names;
}

}  // namespace

Targets::Targets(PythonLoader load_python)
    : load_python_(std::move(load_python)), built_ins_(registered_subjects()) {
  std::ranges::sort(built_ins_, {}, &Subject::name);
}

const std::vector<Subject>& Targets::load(const std::string& source) {
  const bool is_file = source.ends_with(".py") || is_library(source);
  if (fs::is_directory(source) && !fs::exists(fs::path(source) / "__init__.py")) {
    throw UsageError(fmt::format("{0} is a folder; name its files, as in {0}/*.py", source));
  }
  if (is_file && !fs::exists(source)) {
    throw UsageError(fmt::format("there is no file {}; check the path", source));
  }
  if (!is_file && fs::is_regular_file(source)) {
    throw UsageError(
        fmt::format("{} is neither a .py file nor a shared library{}", source,
                    source.ends_with(".json") ? "; to run a case file, use rankcheck replay" : ""));
  }
  if (!is_file && source.find_first_of("/*?[") != std::string::npos) {
    throw UsageError(fmt::format(
        "no built-in or file matches '{}'; rankcheck list shows the built-ins", source));
  }
  const std::string target = is_file ? fs::canonical(source).string() : source;
  if (const auto known = loaded_.find(target); known != loaded_.end()) return known->second;
  std::vector<Subject> subjects = is_library(source) ? load_library(target) : load_python_(target);
  std::set<std::string> names;
  for (Subject& subject : subjects) {
    subject.target = target;
    if (names.insert(subject.name).second) continue;
    throw UsageError(
        fmt::format("{} has two subjects named {}; give one another name=", source, subject.name));
  }
  return loaded_[target] = std::move(subjects);
}

std::vector<Subject> Targets::find(const std::string& target) {
  if (std::vector<Subject> found = matching(built_ins_, target); !found.empty()) return found;
  const std::size_t separator = target.find("::");
  const std::vector<Subject>& all = load(target.substr(0, separator));
  if (separator == std::string::npos) return all;
  const std::string pattern = target.substr(separator + 2);
  std::vector<Subject> found = matching(all, pattern);
  if (found.empty()) {
    throw UsageError(fmt::format("{} has no subject '{}'; it has [{}]", target.substr(0, separator),
                                 pattern, fmt::join(names_of(all), ", ")));
  }
  return found;
}

std::vector<Subject> Targets::find_all(const std::vector<std::string>& targets) {
  std::vector<Subject> all;
  if (targets.empty()) {
    std::ranges::copy_if(built_ins_, std::back_inserter(all),
                         [](const Subject& each) { return !each.planted; });
  }
  std::set<std::pair<std::string, std::string>> seen;
  for (const std::string& target : targets) {
    const std::vector<Subject> found = find(target);
    if (found.empty()) {
      fmt::print(stderr, "rankcheck: {} holds no subject; mark one with {}\n", target,
                 is_library(target) ? "RANKCHECK_SUBJECT" : "@rankcheck.subject(...)");
    }
    for (const Subject& subject : found) {
      if (seen.emplace(subject.target, subject.name).second) all.push_back(subject);
    }
  }
  return all;
}

std::vector<Subject> Targets::find_for(const CaseFile& file, const std::string& asked) {
  if (asked.empty() && file.subject.empty()) {
    throw UsageError("it names no subject; say which to run with --target");
  }
  const std::string own = file.target.empty() ? file.subject : file.target + "::" + file.subject;
  const std::vector<Subject> subjects = find(asked.empty() ? own : asked);
  if (subjects.empty()) throw UsageError(fmt::format("{} holds no subject", asked));
  const auto named = std::ranges::find(subjects, file.subject, &Subject::name);
  return named == subjects.end() ? subjects : std::vector{*named};
}

}  // namespace rankcheck
