#include "cli/case_subjects.h"

#include <fmt/format.h>
#include <algorithm>
#include <string>

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

// A module may lie under the working folder, which is on Python's path.
std::vector<fs::path> files_that_may_run(const std::string& target) {
  if (fs::path(target).is_absolute() || target.ends_with(".py") ||
      target.find(".so") != std::string::npos) {
    return {target};
  }
  std::string path = target;
  std::ranges::replace(path, '.', '/');
  return {path + ".py", fs::path(path) / "__init__.py"};
}

// Of a file that lies as a campaign or a check has put it. Empty for one that lies by itself.
fs::path corpus_of(const fs::path& path, const CaseFile& file) {
  const fs::path folder = fs::absolute(path).lexically_normal().parent_path();
  const fs::path above = folder.parent_path();
  if (above.filename() == "findings") return above.parent_path();
  if (folder != subject_folder(above, file.subject)) return {};
  // With `--out .`, what lies above is the user's project.
  return lies_inside(fs::current_path(), above) ? folder : above;
}

}  // namespace

CaseSubjects::CaseSubjects(const Invocation& invocation)
    : invocation_(invocation), targets_(invocation.python) {
  targets_.announce_loading();
  if (!invocation.target.empty()) targets_.find(invocation.target);
}

void CaseSubjects::require_trusted(const fs::path& path, const CaseFile& file) const {
  std::vector<fs::path> folders{invocation_.settings.out, corpus_of(path, file)};
  folders.insert(folders.end(), invocation_.operands.begin(), invocation_.operands.end());
  for (const fs::path& folder : folders) {
    for (const fs::path& code : files_that_may_run(file.target)) {
      if (!fs::is_directory(folder) || !fs::exists(code) || !lies_inside(code, folder)) continue;
      throw UsageError(
          fmt::format("it names {0}, which lies among the cases in {1}. Importing that would run "
                      "its code; if you "
                      "trust it, add --target {0}",
                      fs::proximate(code).string(), folder.string()));
    }
  }
}

std::vector<Declared> CaseSubjects::named_by(const fs::path& path, const CaseFile& file) {
  if (file.subject.empty()) throw UsageError("it names no subject; say which to run with --target");
  std::vector<Declared> built_ins = targets_.built_ins_named(file.subject);
  if (file.target.empty()) {
    if (!built_ins.empty()) return built_ins;
    throw UsageError(
        fmt::format("there is no built-in '{}'; say what to run with --target", file.subject));
  }
  // A user's subject may have a family's name or even a built-in's, but then its file spells that
  // name. To run the built-in in its place would pass a case that fails.
  if (!built_ins.empty()) {
    const std::vector<fs::path> code = files_that_may_run(file.target);
    const bool is_readable =
        std::ranges::any_of(code, [](const fs::path& each) { return fs::is_regular_file(each); });
    const bool may_declare_it = std::ranges::any_of(code, [&](const fs::path& each) {
      return fs::is_regular_file(each) &&
             read_whole_file(each).find(file.subject) != std::string::npos;
    });
    if (is_readable && !may_declare_it) {
      complain(
          fmt::format("{} is for a built-in, so {} is not imported", path.string(), file.target));
      return built_ins;
    }
    if (built_ins.front().subject.name == file.subject) {
      throw UsageError(
          fmt::format("{0} is a built-in, yet it also names {1}; add --target {0} or --target {1}",
                      file.subject, file.target));
    }
  }
  require_trusted(path, file);
  return targets_.find_in(file.target, file.subject);
}

std::vector<Subject> CaseSubjects::find(const fs::path& path, const CaseFile& file) {
  const std::string& asked = invocation_.target;
  std::vector<Declared> found = asked.empty() ? named_by(path, file) : targets_.find(asked);
  if (found.empty()) throw UsageError(fmt::format("{} holds no subject", asked));
  const auto is_named = [&](const Declared& each) { return each.subject.name == file.subject; };
  if (std::ranges::any_of(found, is_named)) std::erase_if(found, std::not_fn(is_named));
  std::vector<Subject> subjects;
  for (const auto& [subject, problem] : found) {
    if (!problem.empty()) throw UsageError(problem);
    subjects.push_back(subject);
  }
  return subjects;
}

}  // namespace rankcheck
