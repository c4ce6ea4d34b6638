#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

// The loss and its terms, or the output, match the reference.
const bool kValueRegistered = register_property({
    .name = "value",
    .order = 30,
    .judge = [](Trial& trial,
                bool) { return judge_comparisons(trial, {Kind::loss, Kind::term, Kind::output}); },
    .needs_reference = true,
});

}  // namespace
}  // namespace rankcheck
