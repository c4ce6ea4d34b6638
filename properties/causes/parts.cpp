#include "properties/causes/parts.h"

#include "harness/case/edit.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

std::optional<RankRecord> run_alone(Trial& trial, const Case& alone, const Batch& batch) {
  if (!trial.plan.has_reference()) return std::nullopt;
  RunOptions options;
  Run run = run_reference_somehow(trial.plan, alone, batch, options);
  if (run.failure) return std::nullopt;
  return std::move(run.ranks.front());
}

// False if no one size of some dim fits all that it splits.
bool take_sizes_of_pieces(const Signature& signature, const Case& whole, int rank, Case& alone) {
  bool fits = true;
  std::map<std::string, std::int64_t> sizes;
  const Mesh mesh = mesh_of(whole);
  for_each_split(signature, whole, [&](const Extent& extent, const Split& split) {
    const std::int64_t own = length_of(held_by(split, mesh, rank));
    const auto* name = std::get_if<std::string>(&extent);
    fits &= name == nullptr ? own == split.size : sizes.emplace(*name, own).first->second == own;
  });
  for (const auto& [name, size] : sizes) alone.dims[name] = size;
  return fits;
}

}  // namespace

std::optional<RankRecord> reference_on_pieces(Trial& trial, int rank) {
  const Signature& signature = trial.plan.signature();
  const Contract contract(trial.plan, trial.test_case, Side::subject);
  Case alone =
      on_one_rank(shard_alone(trial.test_case, position_along(contract.mesh(), {kDataAxis}, rank)));
  if (!take_sizes_of_pieces(signature, trial.test_case, rank, alone)) return std::nullopt;
  Batch batch;
  for (int step = 0; step < std::ssize(alone.steps); ++step) {
    Batch::StepInputs& own = batch.steps.emplace_back();
    for (const Input& input : signature.inputs) {
      if (!input.is_tensor()) continue;
      own.inputs[input.name] = contract.input_of(rank, input, trial.batch, step);
    }
    if (signature.output == Signature::Output::loss) continue;
    own.upstream = {signature.result ? contract.upstream_of(rank, trial.batch, step)
                                     : contract.upstreams_of(rank, trial.batch, step).front()};
  }
  for (const auto member : {&Batch::parameters, &Batch::buffers}) {
    for (const auto& [name, whole] : trial.batch.*member) {
      (batch.*member)[name] = contract.piece_of_state(rank, name, whole, trial.batch);
    }
  }
  // A dim may be split in one tensor and whole in another.
  for (const Input& input : signature.inputs) {
    if (input.has_layout() &&
        batch.steps.front().inputs.at(input.name).shape != item_shape(input, alone)) {
      return std::nullopt;
    }
  }
  return run_alone(trial, alone, batch);
}

std::optional<Array> rows_of_input(Trial& trial, const Input& input, const Stretch& rows) {
  if (!input.is_tensor()) return std::nullopt;
  const Contract contract(trial.plan, trial.test_case, Side::subject);
  for (Split split : contract.placement_of(input, 0).splits) {
    if (split.listed.empty()) continue;
    const std::int64_t fold = fold_of(input, trial.test_case);
    split.listed = {rows.first * fold, rows.count * fold};
    return piece_of(trial.batch.steps.front().inputs.at(input.name), {{kDataAxis, 2}},
                    {.splits = {split}}, 1);
  }
  return std::nullopt;
}

std::optional<StepRecord> reference_on_rows(Trial& trial, const Stretch& rows) {
  const Signature& signature = trial.plan.signature();
  Case alone = on_one_rank(trial.test_case);
  alone.steps = {{.rows = {static_cast<int>(rows.count)}}};
  number_rows(alone);
  if (!signature.row_dim.empty()) alone.dims[signature.row_dim] = rows.count;
  Batch batch{.steps = {{.inputs = trial.batch.steps.front().inputs}},
              .parameters = trial.batch.parameters,
              .buffers = trial.batch.buffers};
  for (const Input& input : signature.inputs) {
    if (!input.is_tensor()) continue;
    Array& values = batch.steps.front().inputs.at(input.name);
    values = rows_of_input(trial, input, rows).value_or(values);
    if (input.has_layout() && values.shape != item_shape(input, alone)) return std::nullopt;
  }
  std::optional<RankRecord> record = run_alone(trial, alone, batch);
  return record ? std::optional(std::move(record->steps.front())) : std::nullopt;
}

}  // namespace rankcheck
