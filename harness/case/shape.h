#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/case/array.h"
#include "rankcheck/case.h"
#include "rankcheck/signature.h"

// The sizes that follow from a case.
namespace rankcheck {

int total_rows(const std::vector<int>& rows);
// The rows of the ranks before `rank`.
int first_row(const std::vector<int>& rows, int rank);
bool is_uneven(const Case& test_case);
bool has_empty_rank(const Case& test_case);
bool has_strided_input(const Case& test_case);
// The total of the step that has the most.
int most_rows(const Case& test_case);

std::int64_t size_of(const Extent& extent, const Case& test_case);

// The input's dims that the case uses.
std::vector<Extent> active_dims(const Input& input, const Case& test_case);
// Whether any input uses the dim in this case. True for dims that no input names.
bool is_active(const std::string& dim, const Signature& signature, const Case& test_case);

// The shape of one row of a split input, or of a whole shared one.
Shape item_shape(const Input& input, const Case& test_case);
// How many rows of the input's tensor stand for one row of the case.
std::int64_t fold_of(const Input& input, const Case& test_case);

// The elements of all inputs in the largest step. A double, since it may overflow.
double input_elements(const Signature& signature, const Case& test_case);

// Whether listed numbers are ones that the input can hold: no unit row of zeros, no label beyond
// the classes, nothing outside a shared input's bounds.
bool numbers_fit(const Input& input, const Case& test_case, const std::vector<double>& numbers);

// Of all steps.
std::vector<int> row_ids(const Case& test_case);
// Gives the rows of all steps the ids 0, 1, 2 and so on.
void number_rows(Case& test_case);

}  // namespace rankcheck
