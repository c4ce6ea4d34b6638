#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>
#include "harness/base/json.h"

// Lets typed messages hold optionals and variants. Both ends are one build, so the form is private.

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(rankcheck::Json& json, const std::optional<Value>& value) {
    if (value) json = *value;
  }
  static void from_json(const rankcheck::Json& json, std::optional<Value>& value) {
    if (!json.is_null()) value = json.get<Value>();
  }
};

template <typename... Alternatives>
struct nlohmann::adl_serializer<std::variant<Alternatives...>> {
  static void to_json(rankcheck::Json& json, const std::variant<Alternatives...>& value) {
    json.push_back(value.index());
    std::visit(
        [&]<typename Held>(const Held& held) {
          if constexpr (!std::is_empty_v<Held>) json.push_back(held);
        },
        value);
  }
  static void from_json(const rankcheck::Json& json, std::variant<Alternatives...>& value) {
    std::size_t index = 0;
    const auto take_if_held = [&]<typename Held>() {
      if (json.at(0) != index++) return;
      [[maybe_unused]] Held& held = value.template emplace<Held>();
      if constexpr (!std::is_empty_v<Held>) json.at(1).get_to(held);
    };
    (take_if_held.template operator()<Alternatives>(), ...);
  }
};

// Defines how a struct goes into a message: as the list of these members.
#define RANKCHECK_MESSAGE(Type, ...)                                              \
  inline void to_json(::rankcheck::Json& json, const Type& value) {               \
    json = ::rankcheck::Json::array();                                            \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(RANKCHECK_PUT_MEMBER, __VA_ARGS__))  \
  }                                                                               \
  inline void from_json(const ::rankcheck::Json& json, Type& value) {             \
    std::size_t index = 0;                                                        \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(RANKCHECK_TAKE_MEMBER, __VA_ARGS__)) \
  }
#define RANKCHECK_PUT_MEMBER(member) json.emplace_back(value.member);
#define RANKCHECK_TAKE_MEMBER(member) json.at(index++).get_to(value.member);

namespace rankcheck {

// A typed message, for carriers that need not know its type.
struct Packed {
  std::vector<std::uint8_t> bytes;  // Empty for no message.
};

inline void to_json(Json& json, const Packed& packed) {
  json = Json::binary(packed.bytes);
}

inline void from_json(const Json& json, Packed& packed) {
  packed.bytes = json.get_binary();
}

template <typename Message>
Packed pack(const Message& message) {
  return {Json::to_cbor(Json(message))};
}

template <typename Message>
Message unpack(const Packed& packed) {
  return Json::from_cbor(packed.bytes).get<Message>();
}

}  // namespace rankcheck
