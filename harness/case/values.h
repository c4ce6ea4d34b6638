#pragma once

#include <vector>

#include "harness/case/array.h"
#include "rankcheck/case.h"
#include "rankcheck/signature.h"

namespace rankcheck {

// One draw of random numbers, without them.
struct DrawShape {
  Shape shape;
  double outcomes = 0;  // For whole numbers.
  bool is_permutation = false;

  bool operator==(const DrawShape&) const = default;
};

// A case's numbers, rounded to its dtypes.
struct Batch {
  struct StepInputs {
    NamedArrays inputs;  // Split inputs hold every rank's rows.
    // For a subject that returns a tensor, each rank's upstream gradient.
    std::vector<Array> upstream;
    NamedArrays shifts;            // Added to parameters before the step.
    std::vector<DrawShape> draws;  // The reference's, where the ranks are to share them.
  };

  std::vector<StepInputs> steps;
  // What parameters and buffers start as.
  NamedArrays parameters;
  NamedArrays buffers;
  bool has_unshared_draws = false;  // The reference makes some that cannot be shared.
};

// Fills the steps; the starting state comes from the reference.
Batch make_batch(const Signature& signature, const Case& test_case);

// Of the first step's inputs, and of the parameters.
std::int64_t numbers_in(const Batch& batch);

// One row of a split input, or all of a shared one, before it is normalised and rounded.
std::vector<double> item_values(const Signature& signature, const Input& input,
                                const Case& test_case, int row_id);

Dtype dtype_of(const Input& input, const Case& test_case);

// Whether it is built to be hard or symmetric, unlike Gaussian or listed values.
inline bool is_special(Recipe recipe) {
  return recipe != Recipe::listed && recipe != Recipe::gaussian;
}

}  // namespace rankcheck
