#include <fmt/format.h>

#include "harness/base/text.h"
#include "harness/oracle/cause.h"

namespace rankcheck {
namespace {

std::optional<Diagnosis> establish_layout(Investigation& investigation) {
  const auto layout = investigation.needs().find(Trait::layout);
  if (layout == investigation.needs().end()) return std::nullopt;
  return Diagnosis{.figures = describe(investigation.anchor().failure),
                   .message = fmt::format(
                       "\nIt holds {}.\nUsual reason: a result is written to the temporary copy "
                       "that contiguous() or reshape() made, or strides are taken for granted.",
                       spoken_list(layout->second))};
}

const bool kLayoutRegistered =
    register_cause({.name = "layout", .order = 40, .establish = establish_layout});

}  // namespace
}  // namespace rankcheck
