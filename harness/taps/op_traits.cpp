#include "harness/taps/op_traits.h"

#include <ATen/ATen.h>

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

using Arguments = std::span<const c10::IValue>;
using Tensors = std::vector<at::Tensor>;
using Op = c10::OperatorHandle;
using Names = std::set<std::string_view>;

bool has(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined();
}

at::Tensor abs_or_one(const c10::IValue& weight, const at::Tensor& like) {
  return has(weight) ? weight.toTensor().abs() : at::ones({1}, like.options());
}

// A sum of terms is rounded in proportion to the sum of their sizes.
Tensors same_op_on_sizes(const Op& op, Arguments arguments, Arguments /*results*/) {
  torch::jit::Stack stack;
  for (const c10::IValue& argument : arguments) {
    if (has(argument) && argument.toTensor().is_floating_point()) {
      stack.emplace_back(argument.toTensor().abs());
    } else {
      stack.push_back(argument);
    }
  }
  op.callBoxed(stack);
  Tensors magnitudes;
  for (const c10::IValue& result : stack) {
    magnitudes.push_back(has(result) ? result.toTensor().abs() : at::Tensor());
  }
  return magnitudes;
}

at::Tensor one_plus_row_maximum(Arguments arguments) {
  return arguments[0].toTensor().amax(arguments[1].toInt(), true).abs() + 1;
}

// A vector with one element for each channel, shaped to broadcast over the batch.
at::Tensor along_channels(const at::Tensor& vector, const at::Tensor& batch) {
  std::vector<std::int64_t> shape(batch.dim(), 1);
  shape[1] = -1;
  return vector.reshape(shape);
}

// The mean and inverse deviation that a batch norm used: the batch's, or the running ones.
std::pair<at::Tensor, at::Tensor> batch_norm_statistics(bool training, Arguments saved,
                                                        Arguments running, double eps) {
  if (training) return {saved[0].toTensor().abs(), saved[1].toTensor()};
  return {running[0].toTensor().abs(), (running[1].toTensor() + eps).rsqrt()};
}

Tensors batch_norm(const Op& /*op*/, Arguments arguments, Arguments results) {
  const at::Tensor& x = arguments[0].toTensor();
  const auto [mean, invstd] = batch_norm_statistics(arguments[5].toBool(), results.subspan(1),
                                                    arguments.subspan(3), arguments[7].toDouble());
  return {along_channels(mean * invstd * abs_or_one(arguments[1], x), x)};
}

Tensors batch_norm_gradients(const at::Tensor& upstream, const at::Tensor& x,
                             const c10::IValue& weight, const at::Tensor& mean,
                             const at::Tensor& invstd) {
  const at::Tensor dy = upstream.abs();
  const auto per_channel = [](const at::Tensor& t) { return t.transpose(0, 1).flatten(1); };
  const at::Tensor dy_sizes = per_channel(dy);
  return {along_channels(dy_sizes.amax(1) * invstd * abs_or_one(weight, x), x),
          dy_sizes.norm(2, 1) * (1 + (mean * invstd)), dy_sizes.sum(1)};
}

Tensors batch_norm_backward(const Op& /*op*/, Arguments arguments, Arguments /*results*/) {
  const auto [mean, invstd] = batch_norm_statistics(arguments[7].toBool(), arguments.subspan(5),
                                                    arguments.subspan(3), arguments[8].toDouble());
  return batch_norm_gradients(arguments[0].toTensor(), arguments[1].toTensor(), arguments[2], mean,
                              invstd);
}

// cuDNN's takes the batch before its gradient, and serves training mode alone.
Tensors cudnn_batch_norm_backward(const Op& /*op*/, Arguments arguments, Arguments /*results*/) {
  return batch_norm_gradients(arguments[1].toTensor(), arguments[0].toTensor(), arguments[2],
                              arguments[5].toTensor().abs(), arguments[6].toTensor());
}

const std::map<std::string_view, Magnitudes>& fused_ops() {
  static const std::map<std::string_view, Magnitudes> ops{
      {"_log_softmax", [](const Op&, Arguments arguments,
                          Arguments) { return Tensors{one_plus_row_maximum(arguments)}; }},
      {"_softmax",
       [](const Op&, Arguments arguments, Arguments results) {
         return Tensors{results[0].toTensor() * one_plus_row_maximum(arguments)};
       }},
      {"_log_softmax_backward_data",
       [](const Op&, Arguments arguments, Arguments) {
         const at::Tensor dy = arguments[0].toTensor().abs();
         return Tensors{dy + (arguments[1].toTensor().exp() * dy.sum(arguments[2].toInt(), true))};
       }},
      {"_softmax_backward_data",
       [](const Op&, Arguments arguments, Arguments) {
         const at::Tensor& y = arguments[1].toTensor();
         const at::Tensor terms = arguments[0].toTensor().abs() * y;
         return Tensors{terms + (y * terms.sum(arguments[2].toInt(), true))};
       }},
      {"logsumexp",
       [](const Op&, Arguments, Arguments results) {
         return Tensors{at::ones_like(results[0].toTensor())};
       }},
      {"log_sigmoid_forward", [](const Op&, Arguments arguments,
                                 Arguments) { return Tensors{arguments[0].toTensor().abs() + 1}; }},
      {"softplus", [](const Op&, Arguments arguments,
                      Arguments) { return Tensors{arguments[0].toTensor().abs() + 1}; }},
      {"binary_cross_entropy_with_logits",
       [](const Op&, Arguments arguments, Arguments results) {
         const at::Tensor sizes = arguments[0].toTensor().abs() + 1;
         if (results[0].toTensor().dim() > 0) return Tensors{sizes};
         return Tensors{arguments[4].toInt() == at::Reduction::Sum ? sizes.sum() : sizes.mean()};
       }},
      {"log_sigmoid_backward", [](const Op&, Arguments arguments,
                                  Arguments) { return Tensors{arguments[0].toTensor().abs()}; }},
      {"softplus_backward", [](const Op&, Arguments arguments,
                               Arguments) { return Tensors{arguments[0].toTensor().abs()}; }},
      {"native_batch_norm", batch_norm},
      {"native_batch_norm_backward", batch_norm_backward},
      {"cudnn_batch_norm", batch_norm},
      {"cudnn_batch_norm_backward", cudnn_batch_norm_backward},
      {"native_layer_norm",
       [](const Op&, Arguments arguments, Arguments results) {
         return Tensors{results[1].toTensor().abs() * results[2].toTensor() *
                        abs_or_one(arguments[2], arguments[0].toTensor()).max()};
       }},
      {"native_layer_norm_backward",
       [](const Op&, Arguments arguments, Arguments) {
         const at::Tensor dy = arguments[0].toTensor().abs();
         const at::Tensor& rstd = arguments[4].toTensor();
         const at::IntArrayRef row = dy.sizes().slice(dy.dim() - arguments[2].toIntList().size());
         return Tensors{dy * rstd * abs_or_one(arguments[5], dy).max(),
                        (dy * (1 + (arguments[3].toTensor().abs() * rstd))).sum_to_size(row),
                        dy.sum_to_size(row)};
       }},
  };
  return ops;
}

bool is_view(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  });
}

OpTraits::Kind kind_of(std::string_view name, const c10::FunctionSchema& schema) {
  static const Names creates{"zeros", "ones",          "full",          "eye",   "arange",
                             "empty", "empty_strided", "scalar_tensor", "zero",  "rand",
                             "randn", "bernoulli",     "uniform",       "normal"};
  // The backward pass of a maximum finds its place by equality, so that must survive.
  static const Names moves{"clone",
                           "copy",
                           "_to_copy",
                           "cat",
                           "stack",
                           "repeat",
                           "flip",
                           "roll",
                           "index",
                           "index_select",
                           "gather",
                           "embedding",
                           "masked_select",
                           "masked_fill",
                           "fill",
                           "fill_diagonal",
                           "where",
                           "triu",
                           "tril",
                           "diag_embed",
                           "constant_pad_nd",
                           "select_backward",
                           "slice_backward",
                           "diagonal_backward",
                           "_unsafe_view",
                           "_local_scalar_dense",
                           "resize",
                           "set",
                           "eq",
                           "ne",
                           "equal",
                           "isnan",
                           "nonzero",
                           "any",
                           "all",
                           "logical_not",
                           "amax",
                           "amin",
                           "neg"};
  if (!schema.name().starts_with("aten::") || is_view(schema)) return OpTraits::Kind::untouched;
  if (creates.contains(name) || name.ends_with("_like") || name.starts_with("new_")) {
    return OpTraits::Kind::creates;
  }
  const bool whole_extreme =
      (name == "max" || name == "min" || name == "median") && schema.arguments().size() == 1;
  return moves.contains(name) || whole_extreme ? OpTraits::Kind::moves : OpTraits::Kind::computes;
}

OpTraits classify(const c10::FunctionSchema& schema) {
  static const Names kinks{"relu",      "leaky_relu", "threshold", "hardtanh", "clamp", "clamp_min",
                           "clamp_max", "maximum",    "minimum",   "max",      "min",   "amax",
                           "amin",      "argmax",     "argmin",    "median",   "topk",  "sort",
                           "kthvalue",  "abs",        "sign",      "lt",       "le",    "gt",
                           "ge",        "round",      "floor",     "ceil"};
  static const Names sums{"mm",
                          "bmm",
                          "mv",
                          "dot",
                          "addmm",
                          "baddbmm",
                          "addmv",
                          "sum",
                          "mean",
                          "cumsum",
                          "trace",
                          "convolution",
                          "convolution_backward",
                          "index_add",
                          "scatter_add",
                          "embedding_dense_backward"};
  std::string_view name = schema.name();
  name.remove_prefix(name.find("::") + 2);
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  OpTraits traits{.kind = kind_of(name, schema),
                  .has_kink = kinks.contains(name),
                  .sums_by_channel =
                      name.starts_with("native_batch_norm") || name.starts_with("cudnn_batch_norm"),
                  .is_of_scaler = name.starts_with("_amp_")};
  // Every kind of batch norm updates its running statistics without declaring it.
  const bool updates_statistics =
      name.find("batch_norm") != std::string_view::npos && !name.ends_with("backward");
  for (const c10::Argument& argument : schema.arguments()) {
    traits.writes.push_back(
        (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) ||
        (updates_statistics && argument.name().starts_with("running")));
  }
  if (schema.is_mutable()) return traits;
  if (sums.contains(name)) traits.magnitudes = same_op_on_sizes;
  if (const auto fused = fused_ops().find(name); fused != fused_ops().end()) {
    traits.magnitudes = fused->second;
  }
  return traits;
}

}  // namespace

std::int64_t longest_sum(const OpTraits& traits, Arguments arguments) {
  if (traits.sums_by_channel) {
    const at::Tensor& batch = arguments.front().toTensor();
    return batch.numel() / std::max<std::int64_t>(batch.size(1), 1);
  }
  std::int64_t longest = 1;
  for (const c10::IValue& argument : arguments) {
    if (!has(argument)) continue;
    for (const std::int64_t size : argument.toTensor().sizes()) longest = std::max(longest, size);
  }
  return longest;
}

bool names_narrow_dtype(const c10::Argument& argument, const c10::IValue& value) {
  if (!value.isInt()) return false;
  const c10::TypePtr& type = argument.real_type();
  const auto optional = type->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : type)->kind() == c10::TypeKind::ScalarTypeType &&
         is_narrow(value.toScalarType());
}

const OpTraits& traits_of(const c10::OperatorHandle& op) {
  // Ranks run one at a time, so this needs no lock.
  static std::unordered_map<c10::OperatorHandle, OpTraits> known;
  const auto found = known.find(op);
  return found != known.end() ? found->second
                              : known.emplace(op, classify(op.schema())).first->second;
}

}  // namespace rankcheck
