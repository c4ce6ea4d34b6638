#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "harness/base/json.h"
#include "harness/base/text.h"
#include "rankcheck/case.h"
#include "rankcheck/errors.h"

namespace rankcheck {

// A JSON value that knows its place in its file. Whatever is not as wanted throws a UsageError that
// names that place.
class Field {
 public:
  // `whole` is what the root is called: "a case".
  Field(const Json& json, std::string path, std::string_view whole)
      : json_(&json), path_(std::move(path)), whole_(whole) {}

  [[noreturn]] void reject(std::string_view wanted) const;

  [[nodiscard]] const Json& json() const { return *json_; }
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;
  void allow_only(const std::vector<std::string>& keys) const;
  [[nodiscard]] std::optional<Field> find(const std::string& key) const;
  [[nodiscard]] Field at(const std::string& key) const;
  [[nodiscard]] std::vector<Field> items(std::size_t most = SIZE_MAX) const;

  [[nodiscard]] std::int64_t whole(std::int64_t low, std::int64_t high) const;
  [[nodiscard]] std::vector<int> wholes(std::size_t most, int high) const;
  [[nodiscard]] double number() const;
  [[nodiscard]] std::vector<double> numbers() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] Option option() const;

 private:
  [[nodiscard]] std::string child(const std::string& key) const;

  const Json* json_;
  std::string path_;
  std::string_view whole_;
};

}  // namespace rankcheck
