#include "harness/rank/feeder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <numeric>
#include <span>
#include "harness/calls/group.h"
#include "harness/case/array.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "harness/tensors/gpu.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"

namespace rankcheck {

namespace {

void add_noise(Array& values, const Noise& noise, Random random) {
  const double relative = noise.amplitude * precision_of(noise.dtype).roundoff;
  for (double& value : values.data) value *= 1 + (relative * random.symmetric());
}

}  // namespace

Feeder::Feeder(const Role& role) : role_(role) {
  rank_.world = rank_.group = world_group();
  rank_.rank = rank_.world->getRank();
  rank_.world_size = rank_.world->getSize();
  rank_.dtype = type_for(role.test_case.dtype);
  rank_.parameter_dtype =
      role.plan.signature().is_layer() ? type_for(role.test_case.parameter_dtype()) : rank_.dtype;
  if (role.on_gpu) rank_.device = context_.device = claim_gpu();
  rank_.test_case = &role.test_case;
  rank_.reading = role.options.reading;
  rank_.mesh = context_.mesh = role.contract.mesh();
  context_.test_case = &role.test_case;
  context_.signature = &role.plan.signature();
  rank_.has_bare_models = role.has_bare_models;
  describe_step(0);
  if (role.joins_subgroups) join_subgroup();
}

at::ScalarType Feeder::type_for(Dtype dtype) const {
  return role_.in_float64 ? at::kDouble : scalar_type_of(dtype);
}

Layout Feeder::layout_for(Layout layout) const {
  return role_.has_strides ? layout : Layout::contiguous;
}

void Feeder::describe_step(int step) {
  rank_.shards = role_.contract.rows_of(context_.rank, step);
  rank_.rows = total_rows(rank_.shards);
  rank_.training = !role_.test_case.steps[step].eval;
}

void Feeder::join_subgroup() {
  const int size = role_.test_case.group_size;
  if (size == 0) return;
  std::vector<int> members(size);
  std::iota(members.begin(), members.end(), context_.rank / size * size);
  rank_.group = make_group(fmt::format("ranks from {}", members.front()), members);
}

Axes Feeder::split_axes(const Input& input, int step) const {
  return Placement{.splits = role_.contract.placement_of(input, step).splits}.axes();
}

NamedTensors Feeder::feed(int step, RunTaps& taps) {
  describe_step(step);
  NamedTensors leaves;
  for (const Input& input : role_.plan.signature().inputs) {
    if (!input.is_tensor()) continue;
    const bool real = !input.is_integer();
    const Layout layout =
        input.is_scalar() ? Layout::contiguous : role_.test_case.inputs.at(input.name).layout;
    Array values = role_.contract.input_of(context_.rank, input, role_.batch, step);
    if (const auto& noise = role_.options.noise; noise && noise->on_inputs && real) {
      // Ranks that hold the same piece must still do so.
      const int piece = role_.test_case.axes.empty()
                            ? context_.rank
                            : position_along(rank_.mesh, split_axes(input, step), context_.rank);
      add_noise(values, *noise, Random(noise->seed).at(input.name).at(step).at(piece));
    }
    at::Tensor tensor =
        to_tensor(values, real ? type_for(dtype_of(input, role_.test_case)) : at::kLong,
                  layout_for(layout), rank_.device);
    if (input.grad) leaves.emplace_back(input.name, tensor.requires_grad_());
    // Rows stand for a network's output, which is no leaf. A whole step may use their .grad.
    if (input.grad && input.is_split() && !role_.plan.signature().backward) {
      tensor = at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options()).copy_(tensor);
    }
    taps.introduce(tensor, &values);
    rank_.tensors[input.name] = tensor;
  }
  return leaves;
}

std::vector<std::string> Feeder::changed_inputs(int step) const {
  std::vector<std::string> names;
  for (const Input& input : role_.plan.signature().inputs) {
    if (input.is_tensor() && to_array(rank_.tensor(input.name)) !=
                                 role_.contract.input_of(context_.rank, input, role_.batch, step)) {
      names.push_back(input.name);
    }
  }
  return names;
}

Feeder::Upstream Feeder::upstream_of(const at::Tensor& output, const Array& values,
                                     int step) const {
  std::vector<Array> declared;
  if (role_.plan.signature().result) {
    declared.push_back(role_.contract.upstream_of(context_.rank, role_.batch, step));
  }
  const std::span<const Array> pieces =
      declared.empty() ? role_.contract.upstreams_of(context_.rank, role_.batch, step) : declared;
  Upstream upstream{.root = output, .layout = layout_for(role_.test_case.upstream_layout)};
  upstream.gradient = pieces.front();
  for (const Array& piece : pieces.subspan(1)) append_rows(upstream.gradient, piece);
  if (upstream.gradient.data.empty() || upstream.gradient.shape.empty()) {
    upstream.layout = Layout::contiguous;
  }
  const bool serves_all = role_.plan.signature().output == Signature::Output::all_rows;
  const Shape wanted = serves_all ? pieces.front().shape : upstream.gradient.shape;
  if (values.shape != wanted) {
    // The comparison reports the shape. Backward still runs, so that the ranks stay in step.
    if (!role_.defines_output) return {.root = output, .gradient = values};
    throw UsageError(
        fmt::format("it returns a tensor of shape {}, where {} is expected", values.shape, wanted));
  }
  if (serves_all && role_.defines_output) {
    upstream.gradient.shape = wanted;
    upstream.gradient.shape.insert(upstream.gradient.shape.begin(), std::ssize(pieces));
    upstream.root = output.expand(upstream.gradient.shape);
  }
  return upstream;
}

}  // namespace rankcheck
