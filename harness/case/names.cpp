#include "harness/case/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "harness/base/text.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

constexpr std::array kDtypes{"float64", "float32", "float16", "bfloat16"};
constexpr std::array kLayouts{"contiguous", "transposed", "sliced", "channels_last", "broadcast"};
constexpr std::array kRecipes{"listed",          "gaussian", "aligned",    "duplicates",
                              "near_duplicates", "one_hot",  "large_mean", "basis"};

template <typename Enum, typename Names>
Enum parse(std::string_view what, const Names& names, std::string_view text) {
  const auto found = std::ranges::find(names, lower_case(text));
  if (found == names.end()) {
    throw UsageError(
        fmt::format("unknown {} '{}'; use one of {}", what, text, fmt::join(names, ", ")));
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string name_of(Dtype dtype) {
  return kDtypes.at(static_cast<std::size_t>(dtype));
}

std::string name_of(Layout layout) {
  return kLayouts.at(static_cast<std::size_t>(layout));
}

std::string name_of(Recipe recipe) {
  return kRecipes.at(static_cast<std::size_t>(recipe));
}

std::string name_of(const Option& option) {
  if (const auto* flag = std::get_if<bool>(&option)) return *flag ? "True" : "False";
  if (const auto* text = std::get_if<std::string>(&option)) return *text;
  const std::optional<double> number = as_number(option);
  return number ? fmt::format("{:.10g}", *number) : "None";
}

Dtype parse_dtype(std::string_view text) {
  static const std::map<std::string, Dtype> spellings{
      {"double", Dtype::float64}, {"fp64", Dtype::float64}, {"f64", Dtype::float64},
      {"float", Dtype::float32},  {"fp32", Dtype::float32}, {"f32", Dtype::float32},
      {"single", Dtype::float32}, {"half", Dtype::float16}, {"fp16", Dtype::float16},
      {"f16", Dtype::float16},    {"bf16", Dtype::bfloat16}};
  constexpr std::string_view kModule = "torch.";
  if (text.starts_with(kModule)) text.remove_prefix(kModule.size());
  const auto spelling = spellings.find(lower_case(text));
  return spelling != spellings.end() ? spelling->second : parse<Dtype>("dtype", kDtypes, text);
}

Layout parse_layout(std::string_view text) {
  return parse<Layout>("layout", kLayouts, text);
}

Recipe parse_recipe(std::string_view text) {
  return parse<Recipe>("recipe", kRecipes, text);
}

}  // namespace rankcheck
