#pragma once

#include <vector>

#include "harness/case/array.h"
#include "rankcheck/case.h"
#include "rankcheck/signature.h"

namespace rankcheck {

// A case's numbers, rounded to its dtypes.
struct Batch {
  struct StepInputs {
    NamedArrays inputs;  // Split inputs hold every rank's rows.
    // For a subject that returns a tensor, each rank's upstream gradient.
    std::vector<Array> upstream;
  };

  std::vector<StepInputs> steps;
  // What parameters and buffers start as.
  NamedArrays parameters;
  NamedArrays buffers;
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
