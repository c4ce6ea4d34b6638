#pragma once

#include <vector>

#include "harness/case/array.h"
#include "harness/case/shared_array.h"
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
    // For a subject that returns a tensor, each rank's upstream gradient. With a declared output
    // they are whole, and there is one for each position along axes_of_copies().
    std::vector<Array> upstream;
    SharedArrays shifts;           // Added to parameters before the step,
    double shifted_by = 0;         // times this.
    std::vector<DrawShape> draws;  // The reference's, where the ranks are to share them.
    // For a subject that takes its own steps, the reference's state as this one starts, and the
    // gradients that its optimizer sees.
    SharedArrays start;
    SharedArrays gradients;
  };

  std::vector<StepInputs> steps;
  // Parameters that do not start as they were built. Only the process that made the batch has this.
  std::vector<std::string> moved;
  // What parameters and buffers start as.
  SharedArrays parameters;
  SharedArrays buffers;
  bool has_unshared_draws = false;  // The reference makes some that cannot be shared.
};

// Fills the steps; the starting state comes from the reference.
Batch make_batch(const Signature& signature, const Case& test_case);

// Of the first step's inputs, and of the parameters.
std::int64_t numbers_in(const Batch& batch);

// Its parameters would then fill the memory if they were kept after each step, so they are
// compared after the last. Nothing in between escapes that and the gradients of each step.
bool has_large_model(const Batch& batch);

// It has so many parameters, counted over all steps, that a full set of noisy runs takes a minute.
bool is_costly(const Batch& batch);

// The averaged axes along which each rank returns the whole of a declared output. As after a
// gather of rows, each copy then has its own upstream gradient.
std::vector<std::string> axes_of_copies(const Signature& signature);

// One row of a split input, or all of another, before it is normalised and rounded. For one with a
// layout, `row_id` is the step.
std::vector<double> item_values(const Signature& signature, const Input& input,
                                const Case& test_case, int row_id);

Dtype dtype_of(const Input& input, const Case& test_case);

// Whether it is built to be hard or symmetric, unlike Gaussian or listed values.
inline bool is_special(Recipe recipe) {
  return recipe != Recipe::listed && recipe != Recipe::gaussian;
}

}  // namespace rankcheck
