#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/base/text.h"
#include "harness/case/shape.h"
#include "harness/oracle/investigation.h"
#include "harness/report/words/failures.h"

// Measurements that several causes make.
namespace rankcheck {

// For a witness of which is_never_averaged() holds.
std::string explain_never_averaged(const Witness& witness);

inline constexpr std::string_view kAlteredOnPurpose =
    "If an autograd class alters the gradient on purpose, name it in stops=.";

// Whether the subject's wrong tensor is, within rounding, what `model` has for it.
bool explains(const Witness& witness, const Quantities& model);

// How far an array that was computed in another way may be from the mismatch's `got`.
double slack_for(const Comparison& mismatch, Trial& trial);

struct Fit {
  double factor = 0;    // Least squares, of got against expected.
  double residual = 0;  // The largest element of what the factor leaves.
};

// Empty if the shapes differ, or the factor is not finite.
std::optional<Fit> best_fit(const Array& got, const Array& expected);

// "the gradient of image"
std::string wrong_tensor_of(const Witness& witness);

bool value_is_right(Trial& trial);
bool holds_on_one_rank(const Investigation& investigation);
// Whether the ranks disagree on the gradient of a parameter inside DDP.
bool is_never_averaged(const Witness& witness);

}  // namespace rankcheck
