#include <fmt/format.h>

#include "harness/oracle/cause.h"

namespace rankcheck {
namespace {

std::optional<Diagnosis> establish_uneven(Investigation& investigation) {
  if (!investigation.needs().contains(Trait::uneven)) return std::nullopt;
  return Diagnosis{.figures = describe(investigation.anchor().failure),
                   .message = fmt::format(
                       "\nIt holds with equal shards{}.",
                       investigation.needs().contains(Trait::empty)
                           ? ", and whenever no rank is empty.\nUsual reason: a mean over no rows"
                           : ".\nUsual reason: a count or an offset that takes every rank to have "
                             "as many rows as this one")};
}

const bool kUnevenRegistered =
    register_cause({.name = "uneven", .order = 100, .establish = establish_uneven});

}  // namespace
}  // namespace rankcheck
