#include <fmt/format.h>

#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "harness/oracle/shadowing.h"
#include "properties/causes/evidence.h"

namespace rankcheck {
namespace {

std::string describe_factor(const Failure& failure, Trial& shadow) {
  constexpr double kNoResidual = 1e-4;
  const Comparison* mismatch = mismatch_behind(failure, shadow);
  if (mismatch == nullptr) return "";
  const std::optional<Fit> fit = best_fit(mismatch->got->value, mismatch->expected->value);
  if (!fit || fit->residual > kNoResidual * max_abs(mismatch->got->value)) return "";
  return fmt::format(" It is then {:.4g} times the reference's.", fit->factor);
}

std::optional<Diagnosis> establish_dtype(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const Dtype dtype = computing_dtype(anchor.test_case());
  if (dtype == Dtype::float64) return std::nullopt;
  const std::shared_ptr<Trial> shadow = shadow_of(*anchor.trial);
  const Outcome outcome = evaluate(*shadow, {.properties = {anchor.failure.property}});
  if (!outcome.failure || is_about_the_run(*outcome.failure)) return std::nullopt;
  Case wide = anchor.test_case();
  wide.autocast.reset();
  set_dtype(wide, Dtype::float64);
  if (!investigation.holds_on(wide)) return std::nullopt;
  return Diagnosis{.message = fmt::format(
                       "{} is wrong in {}, and right in float64.\nIt stays wrong when no op "
                       "rounds, so the code takes another path in that dtype.{}\nUsual reason: a "
                       "branch on the dtype, whose two sides differ.",
                       capitalised(wrong_tensor_of(anchor)), name_of(dtype),
                       describe_factor(*outcome.failure, *shadow))};
}

const bool kDtypeRegistered =
    register_cause({.name = "dtype", .order = 25, .establish = establish_dtype});

}  // namespace
}  // namespace rankcheck
