#pragma once

#include <string>
#include <string_view>

#include "rankcheck/case.h"

namespace rankcheck {

std::string name_of(Dtype dtype);
std::string name_of(Layout layout);
std::string name_of(Recipe recipe);

// As Python would write it, with strings unquoted.
std::string name_of(const Option& option);

// These ignore letter case, and throw UsageError with the known names.
Dtype parse_dtype(std::string_view text);
Layout parse_layout(std::string_view text);
Recipe parse_recipe(std::string_view text);

}  // namespace rankcheck
