#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

// Every gradient matches the reference, element by element.
const bool kRegistered = register_property({
    .name = "gradient",
    .order = 40,
    .judge = [](Trial& trial, bool) { return judge_comparisons(trial, {Kind::gradient}); },
});

}  // namespace
}  // namespace rankcheck
