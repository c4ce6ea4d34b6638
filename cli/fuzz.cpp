#include <fmt/format.h>
#include <climits>
#include <filesystem>
#include <string>
#include "cli/selection.h"
#include "fuzz/campaign.h"
#include "fuzz/source.h"

namespace rankcheck {

ExitStatus run_fuzz(const Invocation& invocation) {
  const std::filesystem::path corpus =
      invocation.corpus.empty() ? invocation.settings.out / "corpus" : invocation.corpus;
  if (std::filesystem::exists(corpus) && !std::filesystem::is_directory(corpus)) {
    throw UsageError(fmt::format("--corpus: {} is a file; name a folder", corpus.string()));
  }
  Selection selection(invocation);
  Reporter& reporter = selection.reporter();
  if (!has_libfuzzer()) reporter.say("This build has no libFuzzer, so the search is unguided.\n");
  if (!invocation.settings.time && invocation.settings.cases == INT_MAX)
    reporter.say("With no --time, Ctrl-C ends the campaign and writes its reports.\n");
  const auto announce = [&](const std::string& subject, const Finding& finding) {
    reporter.say(fmt::format("NEW {}: {} ({}), saved as {}\n", subject, finding.property,
                             finding.cause, finding.case_file));
  };
  CampaignOutcome outcome =
      run_campaign(selection.plans(), {.settings = invocation.settings,
                                       .corpus = corpus,
                                       .guided = has_libfuzzer() && !invocation.unguided,

                                       .on_finding = announce,
                                       .progress_of = Reporter::progress_of});
  for (SubjectResult& result : outcome.results) reporter.add(std::move(result));
  if (!outcome.write_error.empty()) {
    reporter.refuse(outcome.write_error +
                    "; the campaign ended there, and what it had saved is unharmed");
  }
  return reporter.finish().status();
}

}  // namespace rankcheck
