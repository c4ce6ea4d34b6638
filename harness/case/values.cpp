#include "harness/case/values.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/base/random.h"
#include "harness/base/text.h"
#include "harness/case/ignored.h"
#include "harness/case/mesh.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

constexpr double kAlignedSpread = 0.1;
constexpr double kNearDuplicateSpread = 1e-3;
constexpr int kDistinctDuplicates = 2;

// Each element has a stream of its own, found by its index along every axis, so that a smaller
// dim keeps the values that remain.
template <typename Draw>
void draw_each(std::span<const std::int64_t> shape, const Random& stream, const Draw& draw,
               std::vector<double>& out) {
  if (shape.empty()) {
    out.push_back(draw(stream));
    return;
  }
  for (std::int64_t i = 0; i < shape.front(); ++i) {
    draw_each(shape.subspan(1), stream.at(i), draw, out);
  }
}

template <typename Draw>
std::vector<double> drawn(const Shape& shape, const Random& stream, const Draw& draw) {
  std::vector<double> out;
  out.reserve(elements_of(shape));
  draw_each(shape, stream, draw, out);
  return out;
}

std::vector<double> gaussians(const Shape& shape, const Random& stream) {
  return drawn(shape, stream, [](Random element) { return element.gaussian(); });
}

std::vector<double> near(std::vector<double> centre, const std::vector<double>& offset,
                         double spread) {
  for (std::size_t i = 0; i < centre.size(); ++i) centre[i] += spread * offset[i];
  return centre;
}

// Vectors along the last axis that are 1 at `first`, `first + 1` and so on.
std::vector<double> one_hot(const Shape& shape, std::int64_t first) {
  std::vector<double> values(elements_of(shape));
  const std::int64_t width = shape.empty() ? 1 : shape.back();
  for (std::int64_t vector = 0; vector * width < std::ssize(values); ++vector) {
    values[(vector * width) + ((first + vector) % width)] = 1;
  }
  return values;
}

std::int64_t first_basis_vector(const Signature& signature, const Input& input,
                                const Case& test_case, int row_id) {
  std::int64_t earlier = 0;
  for (const Input& other : signature.inputs) {
    if (other.name == input.name) break;
    if (other.is_embedding()) earlier += most_rows(test_case) * fold_of(other, test_case);
  }
  return earlier + (row_id * fold_of(input, test_case));
}

// As large as the dtype allows while a spread of 1 keeps a few bits.
double large_mean(Dtype dtype) {
  if (dtype == Dtype::bfloat16) return 8;
  return dtype == Dtype::float16 ? 64 : 8192;
}

std::vector<double> real_row(const Signature& signature, const Input& input, const Case& test_case,
                             const Shape& shape, Recipe recipe, int row_id) {
  const Random stream = Random(test_case.seed).at(input.name);
  const auto own = [&] { return gaussians(shape, stream.at(row_id)); };
  const auto original = [&] {
    const std::uint64_t which = stream.at("which").at(row_id).below(kDistinctDuplicates);
    return gaussians(shape, stream.at("originals").at(which));
  };
  switch (recipe) {
    case Recipe::aligned: {
      const Random common = Random(test_case.seed).at("aligned rows").at(row_id);
      if (!input.form.merges_first_dim)
        return near(gaussians(shape, common), own(), kAlignedSpread);
      std::vector<double> centres;
      const Shape vector(shape.begin() + 1, shape.end());
      for (std::int64_t i = 0; i < shape.front(); ++i) {
        std::ranges::copy(gaussians(vector, common), std::back_inserter(centres));
      }
      return near(centres, own(), kAlignedSpread);
    }
    case Recipe::duplicates:
      return original();
    case Recipe::near_duplicates:
      return near(original(), own(), kNearDuplicateSpread);
    case Recipe::one_hot:
      return one_hot(shape, row_id);
    case Recipe::basis:
      return one_hot(shape, first_basis_vector(signature, input, test_case, row_id));
    case Recipe::large_mean:
      return near(std::vector<double>(elements_of(shape), large_mean(test_case.dtype)), own(), 1);
    case Recipe::listed:
    case Recipe::gaussian:
      break;
  }
  return own();
}

// A recipe takes each index of the first dim for a row. Each step has rows of its own.
std::vector<double> real_tensor(const Signature& signature, const Input& input,
                                const Case& test_case, Recipe recipe, int step) {
  Shape shape = item_shape(input, test_case);
  const std::int64_t rows = shape.size() < 2 ? 1 : shape.front();
  if (shape.size() >= 2) shape.erase(shape.begin());
  std::vector<double> values;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::ranges::copy(
        real_row(signature, input, test_case, shape, recipe, static_cast<int>((step * rows) + row)),
        std::back_inserter(values));
  }
  return values;
}

std::vector<double> integer_row(const Input& input, const Case& test_case, int row_id) {
  const Random stream = Random(test_case.seed).at(input.name).at(row_id);
  const auto classes = static_cast<std::uint64_t>(size_of(input.classes, test_case));
  const bool avoids_pad = input.pad && static_cast<std::uint64_t>(*input.pad) < classes;
  std::vector<double> row = drawn(item_shape(input, test_case), stream, [&](Random element) {
    if (!avoids_pad) return static_cast<double>(element.below(classes));
    const auto token = static_cast<std::int64_t>(element.below(classes - 1));
    return static_cast<double>(token < *input.pad ? token : token + 1);
  });
  if (input.pad) {
    const auto length = static_cast<std::ptrdiff_t>(1 + stream.at("length").below(row.size()));
    std::fill(row.begin() + length, row.end(), static_cast<double>(*input.pad));
  }
  if (input.ignore) ignore_some(input, test_case, row_id, row);
  return row;
}

std::vector<double> shared_values(const Input& input, const Case& test_case) {
  const Random stream = Random(test_case.seed).at(input.name);
  if (!input.domain) return gaussians(item_shape(input, test_case), stream);
  return drawn(item_shape(input, test_case), stream, [&](Random element) {
    return std::lerp(input.domain->low, input.domain->high, element.uniform());
  });
}

void normalise(Array& array) {
  const auto width = static_cast<std::size_t>(array.shape.back());
  for (std::size_t first = 0; first < array.data.size(); first += width) {
    const auto vector = std::span(array.data).subspan(first, width);
    const double norm =
        std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
    for (double& value : vector) value /= norm;
  }
}

Array make_input(const Signature& signature, const Input& input, const Case& test_case,
                 const Step& step) {
  Array array{.shape = item_shape(input, test_case)};
  if (input.is_split()) {
    if (!input.form.merges_first_dim) array.shape.insert(array.shape.begin(), 1);
    array.shape.front() *= std::ssize(step.ids);
    for (const int id : step.ids) {
      const std::vector<double> row = item_values(signature, input, test_case, id);
      array.data.insert(array.data.end(), row.begin(), row.end());
    }
  } else {
    const auto index = static_cast<int>(&step - test_case.steps.data());
    array.data = item_values(signature, input, test_case, input.has_layout() ? index : 0);
  }
  if (input.unit) normalise(array);
  if (!input.is_integer()) {
    const Dtype dtype = dtype_of(input, test_case);
    for (double& value : array.data) value = round_to(dtype, value);
  }
  if (!input.form.finish) return array;
  return input.form.finish(array, &input - signature.inputs.data(), std::ssize(signature.inputs));
}

void finish_upstream(const Case& test_case, Array& upstream) {
  const auto width = static_cast<std::size_t>(upstream.shape.empty() ? 1 : upstream.shape.back());
  const bool broadcast = test_case.upstream_layout == Layout::broadcast;
  for (std::size_t i = 0; i < upstream.data.size(); ++i) {
    upstream.data[i] = round_to(test_case.dtype, upstream.data[broadcast ? i - (i % width) : i]);
  }
}

// For the whole of a declared output.
Array make_whole_upstream(const Input& result, const Case& test_case, const Step& step, int copy) {
  const Random stream = Random(test_case.seed).at("upstream gradient").at(copy);
  Array upstream{.shape = item_shape(result, test_case)};
  for (const int id : result.is_split() ? step.ids : std::vector{0}) {
    std::ranges::copy(gaussians(upstream.shape, stream.at(id)), std::back_inserter(upstream.data));
  }
  if (result.is_split()) upstream.shape.insert(upstream.shape.begin(), std::ssize(step.ids));
  finish_upstream(test_case, upstream);
  return upstream;
}

// Differs between ranks and between rows, or a wrong backward could cancel out.
Array make_upstream(const Signature& signature, const Case& test_case, const Step& step, int rank) {
  const bool whole = signature.output == Signature::Output::all_rows;
  const std::span<const int> ids =
      whole ? std::span(step.ids)
            : std::span(step.ids).subspan(first_row(step.rows, rank), step.rows[rank]);
  const Shape shape = item_shape(signature.inputs.front(), test_case);
  Array upstream{.shape = shape};
  upstream.shape.insert(upstream.shape.begin(), std::ssize(ids));
  const Random stream = Random(test_case.seed).at("upstream gradient").at(whole ? rank : 0);
  for (const int id : ids) {
    std::ranges::copy(gaussians(shape, stream.at(id)), std::back_inserter(upstream.data));
  }
  finish_upstream(test_case, upstream);
  return upstream;
}

std::int64_t parameters_in(const Batch& batch) {
  std::int64_t count = 0;
  for (const auto& [name, array] : batch.parameters) count += std::ssize(array->data);
  return count;
}

}  // namespace

std::vector<std::string> axes_of_copies(const Signature& signature) {
  Axes axes = signature.averaged.value();
  const Input& result = signature.result.value();
  std::erase_if(axes, [&](const std::string& axis) {
    return (result.is_split() && axis == kDataAxis) || has_item(result.sharding.partial, axis) ||
           std::ranges::any_of(result.sharding.splits,
                               [&](const Axes& each) { return has_item(each, axis); });
  });
  return axes;
}

Dtype dtype_of(const Input& input, const Case& test_case) {
  return input.is_scalar() ? test_case.parameter_dtype() : test_case.dtype;
}

std::vector<double> item_values(const Signature& signature, const Input& input,
                                const Case& test_case, int row_id) {
  if (input.is_scalar()) return {as_number(test_case.options.at(input.name)).value_or(0)};
  const Values& values = test_case.inputs.at(input.name);
  if (values.recipe == Recipe::listed) return values.numbers.at(input.is_split() ? row_id : 0);
  if (input.kind == Input::Kind::shared) return shared_values(input, test_case);
  if (input.kind == Input::Kind::rows) {
    return real_row(signature, input, test_case, item_shape(input, test_case), values.recipe,
                    row_id);
  }
  if (input.kind == Input::Kind::tensor) {
    return real_tensor(signature, input, test_case, values.recipe, row_id);
  }
  return integer_row(input, test_case, row_id);
}

std::int64_t numbers_in(const Batch& batch) {
  std::int64_t count = parameters_in(batch);
  for (const auto& [name, array] : batch.steps.front().inputs) count += std::ssize(array.data);
  return count;
}

bool has_large_model(const Batch& batch) {
  constexpr std::int64_t kMostParameters = 2'000'000;
  return parameters_in(batch) > kMostParameters;
}

bool is_costly(const Batch& batch) {
  constexpr std::int64_t kMostUpdates = 500'000;
  return parameters_in(batch) * std::ssize(batch.steps) > kMostUpdates;
}

Batch make_batch(const Signature& signature, const Case& test_case) {
  Batch batch;
  for (const Step& step : test_case.steps) {
    Batch::StepInputs& made = batch.steps.emplace_back();
    for (const Input& input : signature.inputs) {
      if (input.is_tensor()) {
        made.inputs[input.name] = make_input(signature, input, test_case, step);
      }
    }
    if (signature.output == Signature::Output::loss) continue;
    const int count = signature.result ? size_along(mesh_of(test_case), axes_of_copies(signature))
                                       : test_case.world_size();
    for (int index = 0; index < count; ++index) {
      made.upstream.push_back(signature.result
                                  ? make_whole_upstream(*signature.result, test_case, step, index)
                                  : make_upstream(signature, test_case, step, index));
    }
  }
  return batch;
}

}  // namespace rankcheck
