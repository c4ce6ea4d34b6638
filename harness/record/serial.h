#pragma once

#include <algorithm>
#include <optional>

#include "harness/case/json.h"
#include "harness/record/failure.h"
#include "rankcheck/result.h"

// How the types that several kinds of message hold go into one. See channel.h.

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(rankcheck::Json& json, const std::optional<Value>& value) {
    if (value) json = *value;
  }
  static void from_json(const rankcheck::Json& json, std::optional<Value>& value) {
    if (!json.is_null()) value = json.get<Value>();
  }
};

namespace rankcheck {

inline void to_json(Json& json, const Case& test_case) {
  if (!test_case.steps.empty()) json = case_to_json(test_case);
}

inline void from_json(const Json& json, Case& test_case) {
  if (!json.is_null()) test_case = case_from_json(json);
}

inline void to_json(Json& json, const Array& array) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(array.data.data());
  json = Json::array(
      {array.shape, Json::binary({first, first + (array.data.size() * sizeof(double))})});
}

inline void from_json(const Json& json, Array& array) {
  const Json::binary_t& bytes = json.at(1).get_binary();
  json.at(0).get_to(array.shape);
  array.data.resize(bytes.size() / sizeof(double));
  std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(array.data.data()));
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourcePlace, file, line, column, end_line, end_column)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankTrace::Call, ordinal, text, stuck)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankTrace, finished, calls)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, property, cause, tensor, message, detail, kind, step,
                                   trace)

}  // namespace rankcheck
