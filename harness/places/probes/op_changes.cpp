#include "harness/places/probes/op_changes.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/calls/rank_context.h"
#include "harness/case/shape.h"
#include "harness/places/probes/exchanges.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

using enum Change::Kind;

// These changes are mutation operators too, each of which undoes itself or its opposite.
const OpOperator* operator_for(Change::Kind kind, int operand) {
  static const std::map<std::pair<Change::Kind, int>, std::string> names{
      {{sum_for_mean, 0}, "sum_for_mean"},
      {{mean_for_sum, 0}, "mean_for_sum"},
      {{invert_mask, 0}, "invert_mask"},
      {{transpose, 0}, "transpose_first"},
      {{transpose, 1}, "transpose_second"}};
  const auto name = names.find({kind, operand});
  if (name == names.end()) return nullptr;
  return &*std::ranges::find(op_operators(), name->second, &OpOperator::name);
}

int size_of_axis(const std::string& axis) {
  return size_along(RankContext::current().mesh, {axis});
}

double factor_of(const Change& change) {
  return change.axis.empty() ? change.factor : std::pow(size_of_axis(change.axis), change.factor);
}

// Along `dp` the rows of the ranks before this one. Otherwise pieces are as long as this one's.
std::int64_t offset_of_rank(const std::string& axis, std::optional<std::int64_t> length) {
  const RankContext& context = RankContext::current();
  const int position = position_along(context.mesh, {axis}, context.rank);
  const std::vector<int>& rows = context.test_case->steps[context.step].rows;
  if (axis == kDataAxis && position < std::ssize(rows) &&
      length.value_or(rows[position]) == rows[position]) {
    return first_row(rows, position);
  }
  return position * length.value_or(0);
}

bool is_narrowed(const OpArguments& arguments, const at::Tensor& result) {
  if (!has_item(std::array<std::string_view, 3>{"to", "_to_copy", "type_as"}, arguments.name)) {
    return false;
  }
  const at::Tensor& source = arguments.values.front().toTensor();
  return source.is_floating_point() && result.is_floating_point() &&
         result.itemsize() < source.itemsize();
}

// Such an op only adjusts its first operand, which can so stand for its result.
bool can_be_left_out(const OpArguments& arguments, const at::Tensor& result) {
  static const std::set<std::string_view> adjusting{
      "add",       "sub",  "mul",  "div",         "neg", "clamp",   "clamp_min",
      "clamp_max", "zero", "fill", "masked_fill", "to",  "_to_copy"};
  return adjusting.contains(arguments.name) && arguments.values.front().isTensor() &&
         arguments.values.front().toTensor().sizes() == result.sizes();
}

// What this rank's mean must be multiplied by, for the ranks' mean to be that of all rows.
double weight_of_own_rows() {
  const RankContext& context = RankContext::current();
  const std::vector<int>& rows = context.test_case->steps[context.step].rows;
  const int position = position_along(context.mesh, {kDataAxis}, context.rank);
  if (size_of_axis(kDataAxis) != std::ssize(rows)) return 1;
  return static_cast<double>(rows[position] * rows.size()) / total_rows(rows);
}

bool makes_nan(const OpArguments& arguments, const at::Tensor& result) {
  const auto holds_nan = [](const at::Tensor& tensor) {
    return has_plain_storage(tensor) && tensor.isnan().any().item<bool>();
  };
  bool reads_nan = false;
  for_each_tensor(arguments.values, [&](const at::Tensor& each) { reads_nan |= holds_nan(each); });
  return !reads_nan && holds_nan(result);
}

void set_true_offset(const std::string& axis, const OpArguments& arguments) {
  const std::optional<std::int64_t> offset = offset_in(arguments);
  const bool has_length = axis != kDataAxis && arguments.name == "add";
  const auto length =
      has_length ? std::optional(arguments.values.front().toTensor().numel()) : std::nullopt;
  if (offset) move_offset_by(arguments, offset_of_rank(axis, length) - *offset);
}

// Along an axis that the trainer averages over, every rank's loss counts, so gradients are summed
// too. Along another there is one loss, and each rank has all of its gradient.
at::Tensor summed_along(const std::string& axis, const at::Tensor& part) {
  at::Tensor sum = reduced_along(axis, part, c10d::ReduceOp::SUM);
  if (!at::GradMode::is_enabled() || !carries_gradient(part)) return sum;
  at::Tensor whole = with_values(part, sum);
  if (!has_item(*RankContext::current().signature->averaged, axis)) return whole;
  return with_changed_gradient(whole, [axis](const at::Tensor& gradient) {
    return reduced_along(axis, gradient, c10d::ReduceOp::SUM);
  });
}

// Undefined if it leaves the result alone.
at::Tensor changed_result(const Change& change, const OpArguments& arguments,
                          const at::Tensor& result) {
  if (const OpOperator* same = operator_for(change.kind, change.operand)) {
    return same->change_result ? same->change_result(arguments, result) : at::Tensor();
  }
  const bool counts = arguments.name == "arange";
  switch (change.kind) {
    case scale_result:
      return result * factor_of(change);
    case scale_gradient:
      return with_changed_gradient(
          result, [factor = factor_of(change)](const at::Tensor& each) { return each * factor; });
    case sum_result:
      return summed_along(change.axis, result);
    case average_result:
      // A count's mean is no whole number.
      return summed_along(change.axis,
                          result.is_floating_point() ? result : result.to(at::kDouble)) /
             size_of_axis(change.axis);
    case norm_of_results:
      return summed_along(change.axis, result.square()).sqrt();
    case zero_result:
      return result * 0;
    case weigh_by_rows:
      return result * weight_of_own_rows();
    case zero_without_rows:
      return weight_of_own_rows() == 0 ? result.nan_to_num() : at::Tensor();
    case largest_result:
      return reduced_along(change.axis, result, c10d::ReduceOp::MAX);
    case add_rank_offset:
      if (arguments.name == "eye")
        return result.roll(offset_of_rank(change.axis, result.size(0)), 1);
      return counts ? result + offset_of_rank(change.axis, result.numel()) : at::Tensor();
    case lower_offset:
      return counts && arguments.find("start") == nullptr ? result - 1 : at::Tensor();
    default:
      return {};
  }
}

bool would_change(const OpOperator& each, TappedOp& op, const OpArguments& arguments) {
  std::vector<c10::IValue> copies(arguments.values.begin(), arguments.values.end());
  const c10::IValue* result = changeable_result(op, arguments);
  return (each.change_arguments && each.change_arguments(arguments_of(op, copies))) ||
         (each.change_result && result != nullptr &&
          each.change_result(arguments, result->toTensor()).defined());
}

}  // namespace

void change_arguments(const Change& change, const OpArguments& arguments) {
  if (const OpOperator* same = operator_for(change.kind, change.operand)) {
    if (same->change_arguments) same->change_arguments(arguments);
  } else if (change.kind == true_offset) {
    set_true_offset(change.axis, arguments);
  } else if (change.kind == no_op && arguments.schema.is_mutable()) {
    arguments.values.front() = arguments.values.front().toTensor().clone();
  } else if (change.kind == add_once && arguments.values[change.operand].isTensor()) {
    const at::Tensor whole = arguments.values[change.operand].toTensor();
    arguments.values[change.operand] = with_values(whole, whole / size_of_axis(change.axis));
  } else if (change.kind == lower_offset) {
    move_offset_by(arguments, -1);
  } else if (change.kind == add_rank_offset && arguments.name != "arange") {
    move_offset_by(arguments, offset_of_rank(change.axis, std::nullopt));
  } else if (change.kind == sum_gradient && arguments.values[change.operand].isTensor()) {
    c10::IValue& operand = arguments.values[change.operand];
    operand =
        with_changed_gradient(operand.toTensor(), [axis = change.axis](const at::Tensor& part) {
          return reduced_along(axis, part, c10d::ReduceOp::SUM);
        });
  }
}

void change_result(const Change& change, TappedOp& op, const OpArguments& arguments) {
  if (change.kind == no_op ||
      (change.kind == keep_dtype && is_narrowed(arguments, op.results().front().toTensor()))) {
    const at::Tensor& operand = arguments.values.front().toTensor();
    op.results().front() = arguments.schema.is_mutable() ? operand : operand.clone();
    return;
  }
  c10::IValue* result = changeable_result(op, arguments);
  if (result == nullptr) return;
  const at::Tensor changed = changed_result(change, arguments, result->toTensor());
  if (!changed.defined()) return;
  *result = arguments.schema.is_mutable() ? result->toTensor().copy_(changed) : changed;
}

std::set<Change::Kind> kinds_that_fit(TappedOp& op, const OpArguments& arguments) {
  std::set<Change::Kind> kinds;
  if (op.results().empty() || !op.results().front().isTensor()) return kinds;
  const at::Tensor result = op.results().front().toTensor();
  if (!result.defined() || !has_plain_storage(result)) return kinds;
  for (const auto& [kind, operand] :
       {std::pair(sum_for_mean, 0), std::pair(mean_for_sum, 0), std::pair(invert_mask, 0),
        std::pair(transpose, 0), std::pair(transpose, 1)}) {
    if (would_change(*operator_for(kind, operand), op, arguments)) kinds.insert(kind);
  }
  if (arguments.name == "arange" || offset_in(arguments)) {
    kinds.insert({add_rank_offset, lower_offset});
  }
  if (arguments.name == "eye") kinds.insert(add_rank_offset);
  if (offset_in(arguments).value_or(0) != 0) kinds.insert(true_offset);
  if (can_be_left_out(arguments, result)) kinds.insert(no_op);
  if (is_narrowed(arguments, result)) kinds.insert(keep_dtype);
  if (changeable_result(op, arguments) == nullptr || result.scalar_type() == at::kBool)
    return kinds;
  kinds.insert({sum_result, average_result, largest_result});
  if (result.is_floating_point()) kinds.insert({scale_result, weigh_by_rows});
  if (weight_of_own_rows() == 0 && makes_nan(arguments, result)) kinds.insert(zero_without_rows);
  if (arguments.name.ends_with("norm") && result.dim() == 0) kinds.insert(norm_of_results);
  if (has_item(std::array<std::string_view, 3>{"add", "addmm", "linear"}, arguments.name)) {
    kinds.insert(add_once);
  }
  if (carries_gradient(result)) kinds.insert(scale_gradient);
  return kinds;
}

}  // namespace rankcheck
