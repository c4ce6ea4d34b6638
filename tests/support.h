#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "harness/case/shape.h"
#include "harness/plan/completion.h"
#include "harness/plan/plan.h"

namespace rankcheck {

inline const Subject& built_in(const std::string& name) {
  const auto found = std::ranges::find(registered_subjects(), name, &Subject::name);
  return registered_subjects().at(found - registered_subjects().begin());
}

inline Plan plan_of(const std::string& name) {
  return make_plan(built_in(name), {});
}

// Gaussian values, and everything that is not given at its simplest.
inline Case case_of(const Plan& plan, std::vector<int> rows,
                    std::map<std::string, std::int64_t> dims = {},
                    std::map<std::string, Option> options = {}) {
  Case test_case{
      .steps = {{.rows = std::move(rows)}}, .dims = std::move(dims), .options = std::move(options)};
  number_rows(test_case);
  return completed(test_case, plan.space);
}

inline auto refuses_with(const std::string& text) {
  return testing::ThrowsMessage<UsageError>(testing::HasSubstr(text));
}

}  // namespace rankcheck
