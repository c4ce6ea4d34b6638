#include "harness/taps/draws.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <utility>

#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

c10::IValue* argument_named(TappedOp& op, std::string_view name) {
  const std::optional<int> index = op.handle().schema().argumentIndexWithName(name);
  return index ? &op.arguments()[*index] : nullptr;
}

c10::IValue* dropout_rate_of(TappedOp& op) {
  if (op.name().find("dropout") != std::string_view::npos) return argument_named(op, "p");
  c10::IValue* rate = argument_named(op, "dropout_p");
  return rate != nullptr ? rate : argument_named(op, "dropout");
}

at::Tensor uniform_numbers(const Shape& shape, Random stream) {
  Array numbers = zeros(shape);
  for (double& number : numbers.data) number = stream.uniform();
  return to_tensor(numbers, at::kDouble);
}

at::Tensor as_float64(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().to(at::kCPU, at::kDouble)
                          : at::scalar_tensor(value.toScalar(), at::kDouble);
}

// These make each element's fate depend on the others along the last axis.
bool picks_among_columns(std::string_view op) {
  static const std::set<std::string_view> names{"argsort", "sort",   "topk",
                                                "argmax",  "argmin", "kthvalue"};
  return names.contains(op);
}

}  // namespace

void DrawTap::begin_step(Random stream, Rows rows,
                         std::optional<std::span<const DrawShape>> of_reference) {
  stream_ = stream;
  rows_ = rows;
  of_reference_ = of_reference;
}

std::vector<DrawShape> DrawTap::end_step() {
  has_unshared_draws_ |= of_reference_ && draws_.size() != of_reference_->size();
  numbers_.clear();
  split_by_columns_.clear();
  return std::exchange(draws_, {});
}

at::Tensor DrawTap::share_of(const DrawShape& whole, const DrawShape& own, Random stream) {
  if (whole == own) return uniform_numbers(own.shape, stream);
  const auto [axis, size] = std::ranges::mismatch(own.shape, whole.shape);
  if (axis != own.shape.end() && size != whole.shape.end() && !own.is_permutation) {
    DrawShape of_all_rows = own;
    const auto index = axis - own.shape.begin();
    of_all_rows.shape[index] = rows_.all;
    if (*axis == rows_.own && of_all_rows == whole) {
      is_last_split_by_columns_ = axis + 1 == own.shape.end();
      return uniform_numbers(whole.shape, stream).narrow(index, rows_.first, rows_.own);
    }
  }
  has_unshared_draws_ = true;
  return uniform_numbers(own.shape, stream);
}

at::Tensor DrawTap::uniform(TappedOp& op, const DrawShape& draw) {
  ++made_;
  is_last_split_by_columns_ = false;
  const c10::IValue* given = argument_named(op, "generator");
  const auto generator = given == nullptr ? std::nullopt : given->toOptional<at::Generator>();
  const c10::IValue& first = op.arguments().front();
  const at::Device device = generator          ? generator->device()
                            : first.isTensor() ? first.toTensor().device()
                                               : at::Device(at::kCPU);
  const auto key =
      at::empty({}, at::device(device).dtype(at::kLong)).random_(generator).item<std::int64_t>();
  if (drawing_ == Drawing::own) return uniform_numbers(draw.shape, Random(key));

  const auto [entry, is_new] = numbers_.try_emplace({key, draw.shape}, draws_.size());
  if (is_new) draws_.push_back(draw);
  const std::size_t number = entry->second;
  Random stream = stream_.at(number);
  if (drawing_ == Drawing::constant) return at::full(draw.shape, stream.uniform(), at::kDouble);
  const bool is_matched = of_reference_ && number < of_reference_->size();
  return share_of(is_matched ? (*of_reference_)[number] : draw, draw, stream);
}

at::Tensor DrawTap::whole_numbers(TappedOp& op, std::int64_t low, std::int64_t high) {
  const at::Tensor& target = op.arguments().front().toTensor();
  const double outcomes = static_cast<double>(high) - static_cast<double>(low);
  const at::Tensor numbers = uniform(op, {.shape = target.sizes().vec(), .outcomes = outcomes});
  if (drawing_ != Drawing::constant) return (numbers * outcomes).floor().to(at::kLong) + low;
  // One index for each row stays that row's own, however the rows are split.
  return static_cast<double>(target.numel()) == outcomes
             ? at::arange(low, high, at::kLong).view(target.sizes())
             : at::full(target.sizes(), low, at::kLong);
}

// For the ops that all others come down to.
std::optional<at::Tensor> DrawTap::result_of(TappedOp& op) {
  const PlainOps plain;
  const std::string_view name = op.name();
  const std::string_view overload = op.handle().schema().overload_name();
  const std::span<c10::IValue> given = op.arguments();
  if (name == "normal" && overload.find("Tensor") != std::string_view::npos &&
      !op.handle().schema().is_mutable()) {
    const at::Tensor mean = as_float64(given[0]);
    const at::Tensor deviation = as_float64(given[1]);
    const at::Tensor numbers = uniform(op, {(mean + deviation).sizes().vec()});
    return (mean + (deviation * at::special_ndtri(numbers)))
        .to(given[given[0].isTensor() ? 0 : 1].toTensor().options());
  }
  if (!name.ends_with('_') || !given[0].isTensor()) return std::nullopt;
  at::Tensor target = given[0].toTensor();
  const auto numbers = [&] { return uniform(op, {target.sizes().vec()}); };
  if (name == "uniform_") {
    target.copy_(at::lerp(as_float64(given[1]), as_float64(given[2]), numbers()));
  } else if (name == "normal_") {
    target.copy_(given[1].toDouble() + (given[2].toDouble() * at::special_ndtri(numbers())));
  } else if (name == "bernoulli_") {
    target.copy_(numbers() < as_float64(given[1]));
  } else if (name == "exponential_") {
    target.copy_(-numbers().log() / given[1].toDouble());
  } else if (name == "random_" && overload == "to") {
    target.copy_(whole_numbers(op, 0, given[1].toInt()));
  } else if (name == "random_" && overload == "from" && given[2].isInt()) {
    target.copy_(whole_numbers(op, given[1].toInt(), given[2].toInt()));
  } else {
    return std::nullopt;
  }
  if (is_last_split_by_columns_) split_by_columns_.push_back(target);
  return target;
}

void DrawTap::run_with_inner_ops_tapped(TappedOp& op) {
  const int before = made_;
  c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  keys.excluded_ = keys.excluded_.remove(kInstrumentKey);
  const c10::impl::ForceDispatchKeyGuard tapped(keys);
  op.run();
  has_unshared_draws_ |=
      made_ == before || (op.name() == "multinomial" && is_last_split_by_columns_);
}

void DrawTap::on_op(TappedOp& op) {
  if (!op.draws()) {
    if (!split_by_columns_.empty() && picks_among_columns(op.name())) {
      has_unshared_draws_ |= std::ranges::any_of(split_by_columns_, [&](const at::Tensor& drawn) {
        return drawn.is_alias_of(op.arguments().front().toTensor());
      });
    }
    op.run();
  } else if (c10::IValue* rate = dropout_rate_of(op); rate != nullptr && drawing_ != Drawing::own) {
    *rate = 0.0;
    op.run();
  } else if (drawing_ == Drawing::undropped) {
    op.run();
  } else if (op.name() == "randperm") {
    at::Tensor order;
    {
      const PlainOps plain;
      const DrawShape draw{.shape = {op.arguments().front().toInt()}, .is_permutation = true};
      order = uniform(op, draw).argsort(/*stable=*/true, 0, false);
    }
    op.run();
    const PlainOps plain;
    op.results().front().toTensor().copy_(order);
  } else if (std::optional<at::Tensor> result = result_of(op)) {
    op.finish_with(std::move(*result));
  } else {
    run_with_inner_ops_tapped(op);
  }
}

}  // namespace rankcheck
