#include <algorithm>
#include <cstdint>
#include <string>
#include "harness/case/array.h"
#include "rankcheck/signature.h"

namespace rankcheck {
namespace {

// No other row of the step has the number.
Array with_row_numbers(const Array& array, std::int64_t input_index, std::int64_t inputs) {
  Array numbered{.shape = {array.shape[0], array.shape[1] + kNumberColumns}};
  for (std::int64_t row = 0; row < array.shape[0]; ++row) {
    std::ranges::copy(slice_rows(array, row, 1).data, std::back_inserter(numbered.data));
    std::int64_t number = (row * inputs) + input_index;
    for (int digit = 0; digit < kNumberColumns; ++digit, number /= kNumberBase) {
      numbered.data.push_back(static_cast<double>(number % kNumberBase));
    }
  }
  return numbered;
}

}  // namespace

Form numbered_rows(Form form) {
  form.finish = with_row_numbers;
  form.replays_draws = true;
  return form;
}

Form axes_by_option(const std::string& option, Form form) {
  form.shape_options.push_back(option);
  form.used_dims = [option](const Case& test_case) {
    return static_cast<std::size_t>(std::get<std::int64_t>(test_case.options.at(option)) - 1);
  };
  return form;
}

}  // namespace rankcheck
