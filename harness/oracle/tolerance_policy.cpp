#include "harness/oracle/tolerance_policy.h"

namespace rankcheck {

ToleranceStep next_step(const ToleranceProgress& progress) {
  const bool holds = progress.standing == Standing::within;
  if (holds && !progress.wants_whole) return ToleranceStep::stop;
  // One noisy run settles most cases, and costs less than looking at the ops' dtypes.
  if (progress.noisy_runs == 0) return ToleranceStep::make_noisy_run;
  const bool may_narrow = progress.dtype == Dtype::float64 ||
                          (progress.may_use_autocast && progress.dtype != Dtype::bfloat16);
  if (may_narrow && !progress.looked_for_narrowing) {
    return ToleranceStep::look_for_narrowing;
  }
  if (progress.effort == Effort::hasty) {
    if (!progress.wants_whole && progress.standing == Standing::gross) {
      return ToleranceStep::finish_early;
    }
    // An experiment needs only the tolerance's size, unless a verdict hangs on it.
    if (holds && progress.noisy_runs == 1) return ToleranceStep::finish;
  }
  return progress.has_more_runs ? ToleranceStep::make_noisy_run : ToleranceStep::finish;
}

// Further runs seldom widen a tolerance by more than a few times, so these are safe for an
// experiment. float64 has 16 digits to spare, and takes a wide margin. The other dtypes have little
// room between rounding and the result itself.
double gross_multiple(Dtype dtype) {
  return dtype == Dtype::float64 ? 0x1p16 : 32;
}

}  // namespace rankcheck
