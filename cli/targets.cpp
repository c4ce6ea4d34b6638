#include "cli/targets.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include <span>
#include <tuple>
#include "cli/output.h"
#include "harness/base/text.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

bool is_library(const std::string& source) {
  return source.ends_with(".so") ||
         fs::path(source).filename().string().find(".so.") != std::string::npos;
}

std::vector<Declared> registered_from(std::size_t first) {
  std::vector<Declared> subjects;
  for (const Subject& each : std::span(registered_subjects()).subspan(first))
    subjects.push_back({each});
  return subjects;
}

std::vector<Declared> load_library(const std::string& path) {
  const std::size_t known = registered_subjects().size();
  const fs::path folder = fs::current_path();
  if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    throw UsageError(fmt::format("cannot load the library: {}", dlerror()));
  }
  fs::current_path(folder);
  return registered_from(known);
}

// A name also stands for its variants, and a family's for its built-ins.
std::vector<Declared> matching(std::vector<Declared> subjects, const std::string& pattern) {
  std::erase_if(subjects, [&](const Declared& each) {
    const std::string& name = each.subject.name;
    return !glob_matches(pattern, name) && !name.starts_with(pattern + "[") &&
           !name.starts_with(pattern + "/");
  });
  return subjects;
}

}  // namespace

std::string source_of(const std::string& target) {
  return target.substr(0, target.find("::"));
}

Targets::Targets(PythonRuntime python)
    : python_(std::move(python)), built_ins_(registered_from(0)) {
  std::ranges::sort(built_ins_, {}, [](const Declared& each) { return each.subject.name; });
}

std::vector<Declared> Targets::built_ins_named(const std::string& pattern) const {
  return matching(built_ins_, pattern);
}

bool Targets::needs_python(const std::string& target) const {
  return built_ins_named(target).empty() && !is_library(source_of(target));
}

const std::vector<Declared>& Targets::load(const std::string& source) {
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
  if (!is_library(source)) python_.require(target);
  if (announces_) complain("Importing " + target);
  std::vector<Declared> subjects = is_library(source) ? load_library(target) : python_.load(target);
  std::set<std::string> names;
  for (auto& [subject, problem] : subjects) {
    subject.target = target;
    if (names.insert(subject.name).second || !problem.empty()) continue;
    problem =
        fmt::format("{} has two subjects named {}; give one another name=", source, subject.name);
  }
  return loaded_[target] = std::move(subjects);
}

std::vector<Declared> Targets::find(const std::string& target) {
  if (std::vector<Declared> found = built_ins_named(target); !found.empty()) return found;
  const std::string source = source_of(target);
  return source == target ? load(source) : find_in(source, target.substr(source.size() + 2));
}

std::vector<Declared> Targets::find_in(const std::string& source, const std::string& pattern) {
  const std::vector<Declared>& all = load(source);
  if (std::vector<Declared> found = matching(all, pattern); !found.empty()) return found;
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Declared& each : all) names.push_back(each.subject.name);
  throw UsageError(
      fmt::format("{} has no subject '{}'; it has [{}]", source, pattern, fmt::join(names, ", ")));
}

std::vector<Declared> Targets::find_all(const std::vector<std::string>& targets,
                                        std::vector<std::string>& refusals) {
  std::vector<Declared> all;
  if (targets.empty()) {
    std::ranges::copy_if(built_ins_, std::back_inserter(all),
                         [](const Declared& each) { return !each.subject.planted; });
  }
  std::set<std::tuple<std::string, std::string, std::string>> seen;
  for (const std::string& target : targets) {
    const std::vector<Declared> found = find(target);
    if (found.empty()) {
      refusals.push_back(
          fmt::format("{} holds no subject; mark one with {}", target,
                      is_library(target) ? "RANKCHECK_SUBJECT" : "@rankcheck.subject(...)"));
    }
    for (const Declared& each : found) {
      if (seen.emplace(each.subject.target, each.subject.name, each.problem).second)
        all.push_back(each);
    }
  }
  // Then nothing is checked, and the exit status says that.
  if (all.empty()) std::ranges::for_each(std::exchange(refusals, {}), complain);
  return all;
}

}  // namespace rankcheck
