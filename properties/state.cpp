#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

// Buffers, exposed statistics, parameters and optimizer state match the reference after each step.
const bool kStateRegistered = register_property({
    .name = "state",
    .order = 70,
    .judge =
        [](Trial& trial, bool) {
          return judge_comparisons(
              trial, {Kind::buffer, Kind::statistic, Kind::parameter, Kind::optimizer});
        },
    .needs_reference = true,
});

}  // namespace
}  // namespace rankcheck
