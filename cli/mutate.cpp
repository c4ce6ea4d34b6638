#include "harness/mutation/mutate.h"
#include "cli/selection.h"

namespace rankcheck {

ExitStatus run_mutate(const Invocation& invocation) {
  if (invocation.backend != kSimulator)
    throw UsageError("mutants run on the simulator only; remove --backend");
  const MutateSettings mutating{
      .only = invocation.only,
      .min_score = invocation.min_score,
      .killers =
          invocation.corpus.empty() ? invocation.settings.out / "killers" : invocation.corpus,
      // Programs that read the JSON report expect its field.
      .fixed_test = invocation.fixed_test.value_or(!invocation.reports.json.empty()),
      .locates = invocation.locates};
  return Selection(invocation)
      .run_each([&](const Plan& plan, const Settings& settings, const Progress& progress) {
        return mutate_plan(plan, settings, mutating, progress);
      })
      .status();
}

}  // namespace rankcheck
