#include "harness/oracle/reproduction.h"

#include <array>
#include <cstdint>
#include "harness/contract/contract.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/case/strides.h"
#include "harness/oracle/exhibit.h"

namespace rankcheck {
namespace {

constexpr std::size_t kMostNumbers = 4096;

class Writer {
 public:
  Json tensor(const Array& array, Dtype dtype, Layout layout = Layout::contiguous) {
    numbers_ += array.data.size();
    Json json{{"shape", array.shape}, {"dtype", name_of(dtype)}};
    if (fits()) json["data"] = array.data;
    if (layout == Layout::broadcast) {
      json["broadcast"] = true;
    } else if (layout != Layout::contiguous) {
      json["strides"] = strides_of(array.shape, layout);
    }
    return json;
  }

  Json input(const Input& input, const Case& test_case, const Step& step, const Array& whole) {
    const Dtype dtype = dtype_of(input, test_case);
    const Layout layout =
        input.is_scalar() ? Layout::contiguous : test_case.inputs.at(input.name).layout;
    Json json{{"grad", input.grad},
              {"unit", input.unit},
              {"split", input.is_split()},
              {"integer", input.kind == Input::Kind::labels || input.kind == Input::Kind::tokens}};
    if (!input.is_split()) json["parts"].push_back(tensor(whole, dtype, layout));
    const std::int64_t fold = fold_of(input, test_case);
    for (int rank = 0; input.is_split() && rank < test_case.world_size(); ++rank) {
      json["parts"].push_back(
          tensor(slice_rows(whole, first_row(step.rows, rank) * fold, step.rows[rank] * fold),
                 dtype, layout));
    }
    return json;
  }

  Json run(const Plan& plan, const Case& test_case, const Batch& batch) {
    Json json{{"case", case_to_json(test_case)},
              {"backward", plan.signature().backward},
              {"learning_rate", kLearningRate},
              {"state", Json::object()}};
    for (std::size_t index = 0; index < test_case.steps.size(); ++index) {
      const Step& step = test_case.steps[index];
      Json each{{"rows", step.rows}, {"eval", step.eval}, {"upstream", Json::array()}};
      for (const Input& one : plan.signature().inputs) {
        if (one.is_tensor()) {
          each["inputs"][one.name] =
              input(one, test_case, step, batch.steps[index].inputs.at(one.name));
        }
      }
      for (const Array& upstream : batch.steps[index].upstream) {
        each["upstream"].push_back(tensor(upstream, test_case.dtype, test_case.upstream_layout));
      }
      json["steps"].push_back(each);
    }
    // A module input is built from a fixed seed, and may be large.
    for (const NamedArrays* state : {&batch.parameters, &batch.buffers}) {
      for (const auto& [name, array] : *state) {
        if (!plan.signature().has_modules()) json["state"][name] = tensor(array, Dtype::float64);
      }
    }
    return json;
  }

  [[nodiscard]] bool fits() const { return numbers_ <= kMostNumbers; }

 private:
  std::size_t numbers_ = 0;
};

}  // namespace

std::optional<Json> reproduction_of_run(const Plan& plan, const Case& test_case) {
  Writer writer;
  const Json json = writer.run(plan, test_case, make_batch(plan.signature(), test_case));
  return writer.fits() ? std::optional(json) : std::nullopt;
}

std::optional<Json> reproduction_of(const Failure& failure, Trial& trial) {
  Writer writer;
  Json json = writer.run(trial.plan, trial.test_case, trial.batch);
  const Comparison* mismatch = mismatch_behind(failure, trial);
  if (mismatch == nullptr) {
    if (failure.property != "descent" && failure.property != "determinism") return std::nullopt;
    json["wrong"] = {{"kind", failure.property}, {"name", failure.tensor}, {"step", failure.step}};
    return writer.fits() ? std::optional(json) : std::nullopt;
  }
  constexpr std::array kKinds{"loss", "term",   "output",    "gradient",
                              "mask", "buffer", "statistic", "parameter"};
  const QuantityKey& key = mismatch->expected->key;
  const bool is_scaled = key.kind <= Kind::gradient;
  json["wrong"] = {
      {"kind", kKinds.at(static_cast<std::size_t>(key.kind))},
      {"name", key.name},
      {"step", key.step},
      {"rank", mismatch->got->rank ? Json(*mismatch->got->rank) : Json()},
      {"factor",
       is_scaled ? intended_factor(trial.plan, trial.test_case, false, key.name, key.step) : 1},
      {"expected", writer.tensor(mismatch->expected->value, Dtype::float64)},
      {"tolerance", trial.tolerance().of(*mismatch->expected)}};
  return writer.fits() ? std::optional(json) : std::nullopt;
}

}  // namespace rankcheck
