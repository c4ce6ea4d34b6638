#include "fuzz/corpus.h"

#include <fmt/format.h>
#include <algorithm>
#include <set>
#include <utility>
#include "harness/plan/completion.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

bool is_for(const CaseFile& file, const Subject& subject) {
  return file.is_for(subject.name, subject.target);
}

// False if the subject's inputs are no longer those of the file.
bool complete(CorpusFile& file, const Plan& plan, const Refuse& refuse) {
  try {
    file.content.test_case = completed(file.content.test_case, plan.declared);
    return true;
  } catch (const UsageError& error) {
    if (is_for(file.content, plan.subject))
      refuse(fmt::format("cannot run {}: {}", file.path.string(), error.what()));
    return false;
  }
}

}  // namespace

std::vector<CorpusFile> read_corpus(const fs::path& folder, const Refuse& refuse) {
  std::vector<CorpusFile> files;
  for (const fs::path& path : json_files_under(folder)) {
    try {
      files.push_back({.path = path, .content = read_case_file(path)});
    } catch (const UsageError& error) {
      // Another process may have minimised the folder since it was listed.
      if (fs::exists(path)) refuse(error.what());
    }
  }
  return files;
}

fs::path folder_in_corpus(const fs::path& corpus, const std::string& subject, bool of_findings) {
  return subject_folder(of_findings ? corpus / "findings" : corpus, subject);
}

bool add_to_corpus(const fs::path& corpus, CaseFile file) {
  const fs::path path =
      case_file_path(folder_in_corpus(corpus, file.subject, file.finding.has_value()), file);
  const bool is_new = !fs::exists(path);
  if (!is_new && !file.finding) return false;
  if (!is_new) {
    const FindingRecord other = read_case_file(path).finding.value_or(*file.finding);
    FindingRecord& record = *file.finding;
    record.first_seen = std::min(record.first_seen, other.first_seen);
    if (!other.accepted.empty()) record.accepted = other.accepted;
    if (!other.fixed.empty()) record.fixed = other.fixed;
    // An acceptance is for the fault as it was when it was accepted.
    if (!other.accepted.empty() || record.covers.empty()) record.covers = other.covers;
    if (!other.accepted.empty() || record.origin.empty()) record.origin = other.origin;
  }
  write_case_file(path, file);
  return is_new;
}

CaseFile corpus_file_for(const Subject& subject, const Case& test_case) {
  const std::string& family = subject.declaration.family;
  const bool shares = subject.target.empty() && subject.name.starts_with(family + "/");
  return {
      .test_case = test_case, .subject = shares ? family : subject.name, .target = subject.target};
}

std::vector<Case> cases_for(const Plan& plan, const fs::path& corpus, const Refuse& refuse) {
  std::set<fs::path> folders{folder_in_corpus(corpus, plan.subject.name, false)};
  const std::string& family = plan.subject.declaration.family;
  if (!family.empty()) folders.insert(folder_in_corpus(corpus, family, false));
  std::vector<Case> cases;
  for (const fs::path& folder : folders) {
    for (CorpusFile& file : read_corpus(folder, refuse)) {
      if (!file.content.finding && complete(file, plan, refuse) &&
          plan.space.contains(file.content.test_case)) {
        cases.push_back(file.content.test_case);
      }
    }
  }
  return cases;
}

std::vector<CorpusFile> findings_for(const Plan& plan, const fs::path& corpus,
                                     const Refuse& refuse) {
  std::vector<CorpusFile> files;
  for (CorpusFile& file : read_corpus(folder_in_corpus(corpus, plan.subject.name, true), refuse)) {
    if (file.content.finding && is_for(file.content, plan.subject) &&
        complete(file, plan, refuse) && plan.declared.contains(file.content.test_case)) {
      files.push_back(file);
    }
  }
  std::ranges::stable_sort(files, {}, [](const CorpusFile& file) {
    const FindingRecord& record = *file.content.finding;
    return std::tuple(!record.fixed.empty(), record.accepted.empty(), record.first_seen);
  });
  return files;
}

}  // namespace rankcheck
