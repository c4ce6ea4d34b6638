#include "harness/mutation/inject/op_operators.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "harness/base/text.h"
#include "harness/calls/rank_context.h"
#include "harness/sites/site.h"

namespace rankcheck {
namespace {

using Names = std::set<std::string_view>;
using Factor = double (*)();

double world_size() {
  return RankContext::current().world_size;
}

bool is_tensor(const c10::IValue* value) {
  return value != nullptr && value->isTensor() && value->toTensor().defined();
}

at::Tensor times(const at::Tensor& result, double factor) {
  if (factor == 1 || !result.is_floating_point()) return {};
  const at::Tensor changed = result * factor;
  return changed.equal(result) ? at::Tensor() : changed;
}

at::Tensor with_gradient_times(const at::Tensor& result, double factor) {
  if (factor == 1 || !result.requires_grad()) return {};
  at::Tensor same = result.clone();
  same.register_hook([factor](const at::Tensor& gradient) {
    const c10::impl::ExcludeDispatchKeyGuard not_the_subjects(kInstrumentKey);
    return gradient.defined() ? gradient * factor : gradient;
  });
  return same;
}

OpOperator scaling(const std::string& name, Factor factor) {
  return {.name = name, .change_result = [factor](const OpArguments&, const at::Tensor& result) {
            return times(result, factor());
          }};
}

OpOperator gradient_scaling(const std::string& name, Factor factor) {
  return {.name = name, .change_result = [factor](const OpArguments&, const at::Tensor& result) {
            return with_gradient_times(result, factor());
          }};
}

at::Tensor detached(const OpArguments& /*arguments*/, const at::Tensor& result) {
  return result.requires_grad() ? result.detach() : at::Tensor();
}

// A loss says its reduction in an argument. For the op `from`, the result is rescaled.
OpOperator other_reduction(const std::string& name, std::string_view from) {
  const bool from_sum = from == "sum";
  const auto change_argument = [from_sum](const OpArguments& arguments) {
    c10::IValue* reduction = arguments.find("reduction");
    const std::int64_t old = from_sum ? at::Reduction::Sum : at::Reduction::Mean;
    if (reduction == nullptr || !reduction->isInt() || reduction->toInt() != old) return false;
    *reduction = std::int64_t{from_sum ? at::Reduction::Mean : at::Reduction::Sum};
    return true;
  };
  const auto rescale = [=](const OpArguments& arguments, const at::Tensor& result) {
    if (arguments.name != from || result.numel() == 0) return at::Tensor();
    const std::int64_t terms = arguments.values.front().toTensor().numel() / result.numel();
    const auto count = static_cast<double>(std::max<std::int64_t>(terms, 1));
    return times(result, from_sum ? 1 / count : count);
  };
  return {.name = name, .change_arguments = change_argument, .change_result = rescale};
}

// A whole number, however the dispatcher holds it.
std::optional<std::int64_t> whole_number(const c10::IValue* value) {
  if (value == nullptr) return std::nullopt;
  if (value->isInt()) return value->toInt();
  if (value->isIntList() && value->toIntList().size() == 1) return value->toIntList().get(0);
  if (is_tensor(value) && value->toTensor().dim() == 0 &&
      value->toTensor().scalar_type() == at::kLong) {
    return value->toTensor().item<std::int64_t>();
  }
  return std::nullopt;
}

void add_to(c10::IValue& number, std::int64_t amount) {
  if (number.isInt()) {
    number = number.toInt() + amount;
  } else if (number.isTensor()) {
    number = number.toTensor() + amount;
  } else {
    number = std::vector{number.toIntList().get(0) + amount};
  }
}

// The argument that says where in a batch the op starts, or how far it moves indices.
c10::IValue* offset_of(const OpArguments& arguments) {
  static const std::map<std::string_view, std::string_view> offsets{
      {"add", "other"},     {"sub", "other"},       {"narrow", "start"},  {"slice", "start"},
      {"arange", "start"},  {"diagonal", "offset"}, {"diag", "diagonal"}, {"triu", "diagonal"},
      {"tril", "diagonal"}, {"roll", "shifts"},     {"select", "index"}};
  const auto named = offsets.find(arguments.name);
  if (named == offsets.end()) return nullptr;
  const bool adds_to_indices = is_tensor(&arguments.values.front()) &&
                               arguments.values.front().toTensor().scalar_type() == at::kLong;
  c10::IValue* offset = arguments.find(named->second);
  return (named->second != "other" || adds_to_indices) && whole_number(offset) ? offset : nullptr;
}

bool zero_offset(const OpArguments& arguments) {
  const std::int64_t offset = offset_in(arguments).value_or(0);
  return offset != 0 && move_offset_by(arguments, -offset);
}

at::Tensor counted_from_one(const OpArguments& arguments, const at::Tensor& result) {
  const bool from_zero = arguments.name == "arange" && arguments.find("start") == nullptr;
  return from_zero && result.numel() > 0 ? result + 1 : at::Tensor();
}

// Dropped, a mask selects everything, or overwrites nothing.
bool change_mask(const OpArguments& arguments, bool invert) {
  static const Names overwrite{"masked_fill", "masked_scatter", "index_put"};
  static const Names select{"where", "masked_select", "index", "mul"};
  if (!overwrite.contains(arguments.name) && !select.contains(arguments.name)) return false;
  const auto change = [&](c10::IValue& value) {
    if (!is_tensor(&value) || value.toTensor().scalar_type() != at::kBool) return false;
    const at::Tensor mask = value.toTensor();
    value = invert ? ~mask : at::full_like(mask, select.contains(arguments.name));
    return !value.toTensor().equal(mask);
  };
  c10::IValue* indices = arguments.find("indices");
  if (indices == nullptr) {
    return std::ranges::any_of(arguments.values.subspan(arguments.schema.is_mutable() ? 1 : 0),
                               change);
  }
  std::vector<c10::IValue> each = indices->toListRef().vec();
  if (!std::ranges::any_of(each, change)) return false;
  c10::List<std::optional<at::Tensor>> changed;
  for (const c10::IValue& index : each) changed.push_back(index.toOptional<at::Tensor>());
  *indices = changed;
  return true;
}

// A mask in floating point starts as an identity matrix.
OpOperator masking(const std::string& name, bool invert) {
  return {.name = name,
          .change_arguments = [invert](const OpArguments& all) { return change_mask(all, invert); },
          .change_result =
              [invert](const OpArguments& arguments, const at::Tensor& result) {
                if (arguments.name != "eye" || !result.is_floating_point()) return at::Tensor();
                return invert ? 1 - result : at::zeros_like(result);
              }};
}

OpOperator transposing(const std::string& name, std::size_t operand) {
  const auto is_square = [operand](const OpArguments& arguments) {
    if (operand >= arguments.values.size() || !is_tensor(&arguments.values[operand])) return false;
    const at::Tensor& matrix = arguments.values[operand].toTensor();
    return arguments.schema.arguments()[operand].alias_info() == nullptr &&
           !arguments.name.ends_with("_like") && !arguments.name.starts_with("new_") &&
           matrix.dim() == 2 && matrix.size(0) == matrix.size(1);
  };
  const auto transpose = [=](const OpArguments& arguments) {
    if (!is_square(arguments)) return false;
    const at::Tensor matrix = arguments.values[operand].toTensor();
    arguments.values[operand] = matrix.t().contiguous();
    return !matrix.equal(matrix.t());
  };
  return {.name = name, .change_arguments = transpose, .precondition = is_square};
}

}  // namespace

c10::IValue* OpArguments::find(std::string_view argument) const {
  const std::optional<int> index = schema.argumentIndexWithName(argument);
  return index ? &values[*index] : nullptr;
}

OpArguments arguments_of(const TappedOp& op, std::span<c10::IValue> values) {
  std::string_view name = op.name();
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  return {.schema = op.handle().schema(), .name = name, .values = values};
}

std::optional<std::int64_t> offset_in(const OpArguments& arguments) {
  return whole_number(offset_of(arguments));
}

bool move_offset_by(const OpArguments& arguments, std::int64_t amount) {
  constexpr std::int64_t kOpenEnd = std::int64_t{1} << 62;
  c10::IValue* offset = offset_of(arguments);
  if (offset == nullptr) return false;
  add_to(*offset, amount);
  c10::IValue* end = arguments.find("end");
  if (whole_number(end).value_or(kOpenEnd) < kOpenEnd) add_to(*end, amount);
  return true;
}

c10::IValue* changeable_result(TappedOp& op, const OpArguments& arguments) {
  // Changing a copy or a view would only repeat the mutants of the op that made its numbers.
  static const Names copies{"clone", "_to_copy", "type_as", "requires_grad", "resize", "set"};
  if (op.results().empty() || !is_tensor(&op.results().front())) return nullptr;
  const c10::AliasInfo* alias = arguments.schema.returns().front().alias_info();
  if (copies.contains(arguments.name) || arguments.name.find("empty") != std::string_view::npos ||
      (alias != nullptr && !alias->isWrite())) {
    return nullptr;
  }
  // Autograd may have saved what an op wrote in place, and would refuse a second write.
  const at::Tensor& result = op.results().front().toTensor();
  const bool writable = alias == nullptr || !result.requires_grad();
  return writable && result.layout() == at::kStrided ? &op.results().front() : nullptr;
}

const std::vector<OpOperator>& op_operators() {
  constexpr Factor kInverse = [] { return 1 / world_size(); };
  constexpr Factor kSlight = [] { return 1.001; };
  static const std::vector<OpOperator> all{
      {.name = "detach", .change_result = detached},
      scaling("times_W", world_size),
      scaling("over_W", kInverse),
      scaling("times_1.001", kSlight),
      gradient_scaling("gradient_times_W", world_size),
      gradient_scaling("gradient_over_W", kInverse),
      gradient_scaling("gradient_times_1.001", kSlight),
      other_reduction("mean_for_sum", "sum"),
      other_reduction("sum_for_mean", "mean"),
      {.name = "shift_offset",
       .change_arguments = [](const OpArguments& all) { return move_offset_by(all, 1); },
       .change_result = counted_from_one},
      {.name = "zero_offset", .change_arguments = zero_offset},
      masking("invert_mask", true),
      masking("drop_mask", false),
      transposing("transpose_first", 0),
      transposing("transpose_second", 1),
      scaling("negate", [] { return -1.0; })};
  return all;
}

}  // namespace rankcheck
