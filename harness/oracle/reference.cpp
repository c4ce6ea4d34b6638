#include "harness/oracle/reference.h"

#include <algorithm>
#include <utility>

namespace rankcheck {

std::string what_reference_does(const Failure& failure) {
  const std::string& message = failure.message;
  const std::size_t verb = message.find(" raised ");
  return verb == std::string::npos ? "fails: " + message : "raises " + message.substr(verb + 8);
}

Reference::Reference(const Plan& plan, const Case& test_case, const Batch& batch,
                     const Run* subject, bool widen)
    : plan_(plan),
      case_(test_case),
      batch_(batch),
      widened_(widen),
      run_(run_reference(plan, test_case, batch, {.widen = widen, .draws_of = subject})) {
  // Code that makes float32 tensors of its own cannot always take float64 inputs as it stands.
  if (run_.failure && !run_.misuse && !widen) {
    Run widened = run_reference(plan, test_case, batch, {.widen = true, .draws_of = subject});
    widened_ = !widened.failure;
    if (widened_) run_ = std::move(widened);
  }
  if (run_.failure) {
    undefined_ = what_reference_does(*run_.failure);
    return;
  }
  quantities_ = quantities_of(run_);
  const auto broken = std::ranges::find_if(quantities_.all, [](const Quantity& quantity) {
    return quantity.key.kind <= Kind::gradient ? !all_finite(quantity.value)
                                               : has_nan(quantity.value);
  });
  if (broken != quantities_.all.end()) {
    undefined_ = "gives NaN or infinity for " + describe(broken->key);
  }
}

Run Reference::rerun(RunOptions options) const {
  options.widen = options.widen || (widened_ && !options.in_case_dtype);
  options.draws_of = &run_;
  return run_reference(plan_, case_, batch_, options);
}

Quantities Reference::quantities_of(const Run& other) const {
  return other.failure ? Quantities() : reduce_reference(plan_, case_, batch_, other);
}

const Run& Reference::in_case_dtype() {
  if (!in_case_dtype_) in_case_dtype_ = rerun({.in_case_dtype = true});
  return *in_case_dtype_;
}

std::optional<std::string> Reference::find_nondeterminism() const {
  // Kernels may round differently from run to run, as their buffers' alignment changes.
  constexpr double kRounding = 0x1p-30;
  const Quantities again = quantities_of(rerun({.other_random_state = true}));
  double largest = 0;
  for (const Quantity& quantity : quantities_.all) largest = std::max(largest, quantity.size);
  for (const Quantity& quantity : quantities_.all) {
    const Quantity* other = again.find(quantity.key);
    if (other == nullptr ||
        max_difference(quantity.value.data, other->value.data) > kRounding * largest) {
      return describe(quantity.key);
    }
  }
  return std::nullopt;
}

}  // namespace rankcheck
