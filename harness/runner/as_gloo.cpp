#include "harness/runner/as_gloo.h"

#include <fmt/format.h>

#include "harness/base/interrupt.h"
#include "harness/report/verdict.h"
#include "harness/runner/session.h"

namespace rankcheck {

void also_try_as_gloo(const Plan& plan, Settings settings, const Progress& progress,
                      SubjectResult& result) {
  // All but the branches on the name have just been checked.
  constexpr int kMostCases = 50;
  if (!plan.habits->depends_on_backend || plan.like != Likeness() ||
      result.verdict != Verdict::pass || !result.findings.empty() || is_interrupted()) {
    return;
  }
  Plan as_gloo = plan;
  as_gloo.like.backend = kGloo;
  as_gloo.subject.factory.write_script = {};
  settings.cases = std::min(settings.cases, kMostCases);
  if (settings.time) *settings.time /= 10;
  settings.out.clear();
  settings.strict = false;
  settings.exit_first = true;
  Session session(as_gloo, settings,
                  [&](const std::string&, double done) { progress("trying it as Gloo", done); });
  session.shrink_nothing();
  session.search();
  const SubjectResult tried = session.finish();
  for (const auto& [text, topic] : tried.warning_topics) {
    // Those about calls. The others would only repeat themselves.
    result.warnings.insert(text);
    result.warning_topics.emplace(text, topic);
  }
  for (const Finding& finding : tried.findings) {
    result.warnings.insert(fmt::format("on Gloo it fails {} ({}); --like gloo shows how",
                                       finding.property, finding.cause));
  }
  if (tried.verdict == Verdict::error) {
    result.warnings.insert("on Gloo it cannot be judged; --like gloo shows why");
  }
  result.seconds += tried.seconds;
  conclude(result);
}

}  // namespace rankcheck
