#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"

namespace rankcheck {
namespace {

constexpr std::string_view kUsualReasons =
    "Usual reason: a formula that cancels or overflows, such as E[x^2] - E[x]^2 or exp without "
    "the maximum; or a count or a sum that is kept in a low dtype.";

double relative_error(const Witness& witness) {
  const Comparison* mismatch = mismatch_behind(witness.failure, *witness.trial);
  return mismatch == nullptr ? 0 : mismatch->error / mismatch->expected->size;
}

std::optional<Diagnosis> narrowing_cast(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const Case& test_case = anchor.test_case();
  const std::set<Dtype> seen =
      run_subject(investigation.plan, test_case, anchor.trial->batch, {.watch = true}).ops.dtypes;
  const auto coarsest = std::ranges::max_element(seen, is_finer);
  if (seen.empty() || !is_half(*coarsest) || !is_finer(computing_dtype(test_case), *coarsest)) {
    return std::nullopt;
  }
  Case wide = test_case;
  set_dtype(wide, Dtype::float64);
  if (!investigation.holds_on(wide, {.widen = true})) return std::nullopt;
  return Diagnosis{.figures = describe(anchor.failure),
                   .message = fmt::format(
                       "\nIt casts to {0} in a {1} case, and holds when no cast narrows.\nIf that "
                       "is intended, declare precision=\"{0}\".",
                       name_of(*coarsest), name_of(test_case.dtype))};
}

// An unstable formula fails in float64 too, but by far less.
std::optional<Diagnosis> error_follows_roundoff(Investigation& investigation) {
  constexpr double kFarLess = 1e-5;
  const Witness& anchor = investigation.anchor();
  const double error = relative_error(anchor);
  Case coarse = anchor.test_case();
  if (coarse.dtype != Dtype::float64 || error == 0 || error > kFarLess) return std::nullopt;
  set_dtype(coarse, Dtype::float32);
  if (!investigation.plan.declared.contains(coarse)) return std::nullopt;
  const Witness in_float32 = investigation.attempt(coarse).value_or(investigation.found());
  const double coarse_error = relative_error(in_float32);
  if (in_float32.test_case().dtype == Dtype::float64 || error > kFarLess * coarse_error) {
    return std::nullopt;
  }
  return Diagnosis{.figures = describe(in_float32.failure),
                   .message = fmt::format("\nThe error follows the dtype's roundoff, so the logic "
                                          "is right, but it loses far more digits than the "
                                          "reference does.\n{}",
                                          kUsualReasons)};
}

std::optional<Diagnosis> establish_precision(Investigation& investigation) {
  if (investigation.plan.handling.is_shadowed) return std::nullopt;  // Nothing was rounded.
  if (auto diagnosis = narrowing_cast(investigation)) return diagnosis;
  const auto dtype = investigation.needs().find(Trait::dtype);
  if (dtype == investigation.needs().end()) return error_follows_roundoff(investigation);
  const Witness& anchor = investigation.anchor();
  return Diagnosis{
      .figures = describe(anchor.failure),
      .message = fmt::format("\nIt holds {}, so the logic is right. But the reference "
                             "is accurate in {}, and this is not.\n{}",
                             dtype->second.front(), name_of(computing_dtype(anchor.test_case())),
                             kUsualReasons)};
}

const bool kPrecisionRegistered =
    register_cause({.name = "precision", .order = 30, .establish = establish_precision});

}  // namespace
}  // namespace rankcheck
