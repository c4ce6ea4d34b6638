#include "harness/oracle/reproduction.h"

#include <array>
#include <cstdint>
#include "harness/case/edit.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/case/strides.h"
#include "harness/contract/contract.h"
#include "harness/contract/rules_json.h"
#include "harness/oracle/exhibit.h"

namespace rankcheck {
namespace {

constexpr std::size_t kMostNumbers = 4096;

std::vector<Array> upstreams_of_ranks(const Plan& plan, const Contract& contract,
                                      const Batch& batch, int step) {
  if (!plan.signature().result) return batch.steps[step].upstream;
  std::vector<Array> pieces(contract.ranks());
  for (int rank = 0; rank < contract.ranks(); ++rank) {
    pieces[rank] = contract.upstream_of(rank, batch, step);
  }
  return pieces;
}

class Writer {
 public:
  Json tensor(const Array& array, Dtype dtype, Layout layout = Layout::contiguous) {
    numbers_ += array.data.size();
    Json json{{"shape", array.shape}, {"dtype", name_of(dtype)}};
    if (numbers_ > kMostNumbers) {
      throw UsageError(fmt::format("its case has more than {} numbers", kMostNumbers));
    }
    json["data"] = array.data;
    if (layout == Layout::broadcast) {
      json["broadcast"] = true;
    } else if (layout != Layout::contiguous) {
      json["strides"] = strides_of(array.shape, layout);
    }
    return json;
  }

  Json input(const Input& input, const Case& test_case, const Contract& contract, int step,
             const Array& whole) {
    const Dtype dtype = dtype_of(input, test_case);
    const Layout layout =
        input.is_scalar() ? Layout::contiguous : test_case.inputs.at(input.name).layout;
    Json json{{"grad", input.grad},
              {"unit", input.unit},
              {"split", input.is_split()},
              {"integer", input.is_integer()}};
    const bool has_pieces = input.is_split() || input.has_layout();
    if (!has_pieces) json["parts"].push_back(tensor(whole, dtype, layout));
    for (int rank = 0; has_pieces && rank < test_case.world_size(); ++rank) {
      json["parts"].push_back(
          tensor(piece_of(whole, contract.mesh(), contract.placement_of(input, step), rank), dtype,
                 layout));
    }
    return json;
  }

  // `seen` gives the names of the subject's terms and parameters, as far as they are known.
  Json run(const Plan& plan, const Case& test_case, const Batch& batch, const Run& seen) {
    const Contract contract(plan, test_case, Side::subject);
    Json json{{"case", case_to_json(test_case)}, {"backward", plan.signature().backward},
              {"learning_rate", kLearningRate},  {"owns_steps", plan.owns_steps()},
              {"mesh", contract.mesh()},         {"state", Json::object()}};
    for (int rank = 0; rank < contract.ranks(); ++rank) {
      json["seeds"].push_back(contract.seed_of(rank));
    }
    for (int index = 0; index < std::ssize(test_case.steps); ++index) {
      const Step& step = test_case.steps[index];
      Json each{{"rows", step.rows},
                {"eval", step.eval},
                {"upstream", Json::array()},
                {"rules", rules_as_json(contract, plan.signature(), batch, seen, index)}};
      for (const Input& one : plan.signature().inputs) {
        if (one.is_tensor()) {
          each["inputs"][one.name] =
              input(one, test_case, contract, index, batch.steps[index].inputs.at(one.name));
        }
      }
      for (const Array& upstream : upstreams_of_ranks(plan, contract, batch, index)) {
        each["upstream"].push_back(tensor(upstream, test_case.dtype, test_case.upstream_layout));
      }
      json["steps"].push_back(each);
    }
    // A module input is built from a fixed seed, and may be large.
    for (const SharedArrays* state : {&batch.parameters, &batch.buffers}) {
      for (const auto& [name, array] : *state) {
        const bool has_layout = !plan.signature().layouts.empty();
        for (int rank = 0; has_layout && rank < contract.ranks(); ++rank) {
          json["state_pieces"][name].push_back(
              tensor(contract.piece_of_state(rank, name, array, batch), Dtype::float64));
        }
        if (!has_layout && !plan.signature().has_modules())
          json["state"][name] = tensor(array, Dtype::float64);
      }
    }
    if (plan.signature().layouts.empty() && plan.signature().has_modules()) {
      for (const std::string& name : batch.moved) {
        json["moved"][name] = tensor(batch.parameters.at(name), Dtype::float64);
      }
    }
    return json;
  }

 private:
  std::size_t numbers_ = 0;
};

}  // namespace

Json reproduction_of_run(const Plan& plan, const Case& test_case) {
  const Batch batch = plan.signature().layouts.empty() ? make_batch(plan.signature(), test_case)
                                                       : prepare_batch(plan, test_case);
  return Writer().run(plan, test_case, batch, {});
}

Json reproduction_of(const Failure& failure, Trial& trial) {
  const Handling& handling = trial.plan.handling;
  if (handling.drawing != Drawing::as_written) {
    throw UsageError("a script cannot choose the subject's random numbers");
  }
  if (trial.plan.edits) {
    throw UsageError("the fault shows only once the first is mended");
  }
  if (handling != Handling() || (!trial.plan.has_reference() && !failure.is<WrongSlope>())) {
    throw UsageError("the fault shows only in a run that rankcheck changes");
  }
  Writer writer;
  Json json = writer.run(trial.plan, trial.test_case, trial.batch, trial.subject());
  if (trial.plan.has_known_wrong_value) throw UsageError("an accepted fault makes its loss wrong");
  const Comparison* mismatch = mismatch_behind(failure, trial);
  if (mismatch == nullptr) {
    if (failure.is<RunsDiffer>()) throw UsageError("a script cannot choose the order of its ranks");
    if (!failure.is<WrongSlope, InputOverwritten>()) {
      throw UsageError("no tensor of this case shows the fault");
    }
    json["wrong"] = {{"kind", failure.property}, {"name", failure.tensor}, {"step", failure.step}};
    return json;
  }
  constexpr std::array kKinds{"loss",   "term",      "output",    "gradient", "mask",
                              "buffer", "statistic", "parameter", "optimizer"};
  const QuantityKey& key = mismatch->expected->key;

  json["wrong"] = {{"kind", kKinds.at(static_cast<std::size_t>(key.kind))},
                   {"name", key.name},
                   {"step", key.step},
                   {"rank", mismatch->got->rank ? Json(*mismatch->got->rank) : Json()},

                   {"expected", writer.tensor(mismatch->expected->value, Dtype::float64)},
                   {"tolerance", trial.tolerance().of(*mismatch->expected)}};
  // Mending a subject that is its own reference may change that too, so the script runs it.
  if (!trial.test_case.axes.empty()) {
    json["wrong"]["placement"] =
        placement_as_json(mesh_of(trial.test_case), mismatch->got->placement);
  } else if (trial.plan.is_own_reference() && !trial.plan.signature().result) {
    Case one_rank = on_one_rank(trial.test_case);
    for (auto& [name, values] : one_rank.inputs) values.layout = Layout::contiguous;
    json["one_rank"] = Writer().run(trial.plan, one_rank, trial.batch, trial.reference().run());
  }
  return json;
}

}  // namespace rankcheck
