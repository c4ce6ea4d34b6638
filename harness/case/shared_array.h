#pragma once

#include <map>
#include <memory>
#include <string>

#include "rankcheck/array.h"

namespace rankcheck {

// An array that never changes, so that its copies share its numbers. Large ones with the same bits
// share them too, however they were made: replicas, repeated runs and frozen parameters are free.
class SharedArray {
 public:
  SharedArray();
  SharedArray(Array array);  // NOLINT(google-explicit-constructor)

  const Array& operator*() const { return *array_; }
  const Array* operator->() const { return array_.get(); }
  operator const Array&() const { return *array_; }  // NOLINT(google-explicit-constructor)

 private:
  std::shared_ptr<const Array> array_;
};

using SharedArrays = std::map<std::string, SharedArray>;

SharedArray scaled(const SharedArray& array, double factor);

}  // namespace rankcheck
