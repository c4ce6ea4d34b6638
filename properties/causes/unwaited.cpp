#include "harness/oracle/cause.h"

namespace rankcheck {
namespace {

std::optional<Diagnosis> establish_unwaited(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  // Completing calls at once also changes the order of the ranks, which is another cause.
  if (anchor.failure.property == "determinism") return std::nullopt;
  if (!investigation.holds_on(anchor.test_case(), {.eager = true})) return std::nullopt;
  return Diagnosis{.figures = describe(anchor.failure),
                   .message =
                       "\nIt holds when every collective completes at once, so a buffer is "
                       "used before the call that fills it has been waited for."
                       "\nUsual reason: async_op=True or irecv, with no wait() before the "
                       "result is read."};
}

const bool kUnwaitedRegistered =
    register_cause({.name = "unwaited", .order = 10, .establish = establish_unwaited});

}  // namespace
}  // namespace rankcheck
