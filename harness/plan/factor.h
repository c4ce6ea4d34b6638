#pragma once

#include <map>
#include <optional>
#include <string>

#include "rankcheck/case.h"
#include "rankcheck/signature.h"

namespace rankcheck {

using Variables = std::map<std::string, double>;

// W, N (all rows), n (N/W), every axis, dim and numeric option, and `chunks` where the signature
// has micro-batches.
Variables factor_variables(const Signature& signature, const Case& test_case, int step);

// The value of a factor such as "1/W" or "(N-1)/N": numbers, variables, + - * / ^, brackets and
// ceil(). Throws UsageError for anything else.
double evaluate_factor(const std::string& expression, const Variables& variables);

}  // namespace rankcheck
