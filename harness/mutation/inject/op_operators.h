#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "harness/taps/tap.h"

// The ways to break a tensor op. No operator writes to a tensor that it is given, so trying one
// tells whether it applies.
namespace rankcheck {

struct OpArguments {
  const c10::FunctionSchema& schema;
  std::string_view name;  // Without the underscore of an op in place.
  std::span<c10::IValue> values;

  // Null if the op has no such argument.
  [[nodiscard]] c10::IValue* find(std::string_view argument) const;
};

// The arguments of `op`, held in `values`.
OpArguments arguments_of(const TappedOp& op, std::span<c10::IValue> values);

// It has one or both of the changes.
struct OpOperator {
  std::string name;
  // Returns whether it changed anything.
  std::function<bool(const OpArguments&)> change_arguments;
  // Returns what replaces the result, or an undefined tensor.
  std::function<at::Tensor(const OpArguments&, const at::Tensor& result)> change_result;
  // If set, a site has this mutant only where this holds on every visit, and not by chance.
  std::function<bool(const OpArguments&)> precondition;
};

const std::vector<OpOperator>& op_operators();

// Where in a batch the op starts, or how far it moves indices, if it has such an argument.
std::optional<std::int64_t> offset_in(const OpArguments& arguments);

// Moves where in a batch the op starts, or how far it moves indices. A window keeps its length.
// False for an op that has no such argument.
bool move_offset_by(const OpArguments& arguments, std::int64_t amount);

// The first result of an op that has run, if it holds numbers that the op itself made.
c10::IValue* changeable_result(TappedOp& op, const OpArguments& arguments);

}  // namespace rankcheck
