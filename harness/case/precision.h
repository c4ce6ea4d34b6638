#pragma once

#include "rankcheck/case.h"

namespace rankcheck {

struct Precision {
  double roundoff;   // u
  double underflow;  // The absolute error of a result that is too small to hold.
  double largest;
};

const Precision& precision_of(Dtype dtype);

// To nearest, ties to even.
double round_to(Dtype dtype, double value);

// float16 or bfloat16.
inline bool is_half(Dtype dtype) {
  return dtype == Dtype::float16 || dtype == Dtype::bfloat16;
}

inline bool is_finer(Dtype a, Dtype b) {
  return precision_of(a).roundoff < precision_of(b).roundoff;
}

// The dtype that a case's ops round to.
inline Dtype computing_dtype(const Case& test_case) {
  return test_case.autocast.value_or(test_case.dtype);
}

}  // namespace rankcheck
