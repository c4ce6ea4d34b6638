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

inline Dtype coarser(Dtype a, Dtype b) {
  return a < b ? b : a;
}

}  // namespace rankcheck
