#include "harness/oracle/reference.h"

#include <algorithm>
#include <utility>
#include "harness/report/words/failures.h"

namespace rankcheck {

Reference::Reference(const Plan& plan, const Case& test_case, const Batch& batch,
                     const Run* subject, const RunOptions& experiment)
    : plan_(plan),
      case_(test_case),
      batch_(batch),
      reading_(experiment.reading),
      instrument_(plan.has_reference() ? nullptr : experiment.instrument),
      widened_(experiment.widen || plan.handling.is_shadowed) {
  RunOptions options{
      .widen = widened_, .instrument = instrument_, .draws_of = subject, .reading = reading_};
  run_ = run_reference_somehow(plan, test_case, batch, options);
  widened_ = options.widen;
  parallelizes_ = options.parallelizes;
  if (run_.failure) {
    undefined_ = what_reference_does(*run_.failure);
    return;
  }
  quantities_ = quantities_of(run_);
  const auto broken = std::ranges::find_if(quantities_.all, [](const Quantity& quantity) {
    // State may hold infinities on purpose, as a running maximum does at its start.
    return is_value_or_gradient(quantity.key.kind) ? !all_finite(quantity.value)
                                                   : has_nan(quantity.value);
  });
  if (broken != quantities_.all.end()) {
    undefined_ = "gives NaN or infinity for " + describe(broken->key);
  }
}

Run Reference::rerun(RunOptions options) const {
  options.widen = options.widen || (widened_ && !options.in_case_dtype);
  options.draws_of = &run_;
  options.reading = reading_;
  options.parallelizes = parallelizes_;
  options.instrument = instrument_;
  return run_reference(plan_, case_, batch_, options);
}

Quantities Reference::quantities_of(const Run& other) const {
  return other.failure ? Quantities() : reduce_reference(plan_, case_, batch_, other);
}

const Run& Reference::in_case_dtype() {
  if (!in_case_dtype_) in_case_dtype_ = rerun({.in_case_dtype = true});
  return *in_case_dtype_;
}

std::optional<std::string> Reference::find_nondeterminism(int random_state) const {
  // Kernels may round differently from run to run, as their buffers' alignment changes.
  constexpr double kRounding = 0x1p-30;
  const Quantities again = quantities_of(rerun({.random_state = random_state}));
  double largest = 0;
  for (const Quantity& quantity : quantities_.all) largest = std::max(largest, quantity.size);
  for (const Quantity& quantity : quantities_.all) {
    const Quantity* other = again.counterpart_of(quantity);
    if (other == nullptr ||
        max_difference(quantity.value->data, other->value->data) > kRounding * largest) {
      return describe(quantity.key);
    }
  }
  return std::nullopt;
}

}  // namespace rankcheck
