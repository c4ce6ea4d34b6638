#include "harness/contract/contract.h"

#include <algorithm>
#include "harness/base/random.h"
#include "harness/base/text.h"
#include "harness/case/array.h"
#include "harness/case/edit.h"
#include "harness/case/shape.h"
#include "harness/plan/factor.h"

namespace rankcheck {
namespace {

// The tensor's own name wins over a glob, and a longer glob over a shorter one.
const std::string* declared_factor(const Declaration& declaration, const std::string& tensor) {
  const std::pair<std::string, std::string>* best = nullptr;
  for (const auto& scale : declaration.scales) {
    if (scale.first == tensor) return &scale.second;
    if (glob_matches(scale.first, tensor) &&
        (best == nullptr || scale.first.size() > best->first.size())) {
      best = &scale;
    }
  }
  return best == nullptr ? nullptr : &best->second;
}

}  // namespace

const Input* layout_of_state(const Signature& signature, const std::string& name) {
  const Input* best = nullptr;
  for (const Input& layout : signature.layouts) {
    if (layout.name == name) return &layout;
    if (glob_matches(layout.name, name) &&
        (best == nullptr || layout.name.size() > best->name.size())) {
      best = &layout;
    }
  }
  return best;
}

std::string unequal_state(const Plan& plan, const Case& test_case, const Batch& batch) {
  if (plan.signature().layouts.empty() || plan.declared.empty) return "";
  const Contract contract(plan, test_case, Side::subject);
  const Mesh& mesh = contract.mesh();
  for (const auto& [name, whole] : batch.parameters) {
    for (const Split& split : contract.placement_of_state(name, batch).splits) {
      if (plan.declared.uneven ? held_by(split, mesh, size_of(mesh) - 1).empty()
                               : split.size % divisor_of(split, mesh) != 0) {
        return fmt::format("{}, of {} in dim {}", name, split.size, split.dim);
      }
    }
  }
  return "";
}

Contract::Contract(const Plan& plan, const Case& test_case, Side side)
    : plan_(plan),
      case_(test_case),
      side_(plan.has_reference() ? side : Side::subject),
      mesh_(mesh_of(test_case)) {
  if (side_ == Side::subject) return;
  for (auto& [axis, size] : mesh_) size = axis == kDataAxis ? test_case.groups() : 1;
}

int Contract::stands_for() const {
  return side_ == Side::subject ? 1 : case_.size_of_axis(kDataAxis) / case_.groups();
}

std::vector<int> Contract::rows_of(int rank, int step) const {
  const int first = position_along(mesh_, {kDataAxis}, rank) * stands_for();
  const auto begin = case_.steps[step].rows.begin() + first;
  return {begin, begin + stands_for()};
}

Split Contract::by_rows(int dim, int step, std::int64_t fold) const {
  const std::vector<int>& rows = case_.steps[step].rows;
  const int each = stands_for();
  Split split{
      .dim = dim, .axes = {kDataAxis}, .listed = std::vector<std::int64_t>(rows.size() / each)};
  for (int shard = 0; shard < std::ssize(rows); ++shard) {
    split.listed[shard / each] += rows[shard] * fold;
  }
  return split;
}

Placement Contract::placement_of(const Input& input, int step) const {
  if (input.is_split()) return {.splits = {by_rows(0, step, fold_of(input, case_))}};
  if (!input.has_layout()) return {};
  Placement placement{.splits = splits_of(input.sharding, item_shape(input, case_)),
                      .partial = input.sharding.partial};
  for (Split& split : placement.splits) {
    if (input.dims[split.dim] == Extent(plan_.signature().row_dim) &&
        split.axes == Axes{kDataAxis} && split.zigzag != kDataAxis) {
      split = by_rows(split.dim, step, 1);
    }
  }
  return placement;
}

Array Contract::input_of(int rank, const Input& input, const Batch& batch, int step) const {
  return piece_of(batch.steps[step].inputs.at(input.name), mesh_, placement_of(input, step), rank);
}

Placement Contract::placement_of_state(const std::string& name, const Batch& batch) const {
  const Signature& signature = plan_.signature();
  if (signature.layouts.empty()) return {};
  // An optimizer's state is named after its parameter, and lies as that does.
  for (const std::string& owner : {name, name.substr(0, name.rfind('.'))}) {
    for (const SharedArrays* state : {&batch.parameters, &batch.buffers}) {
      const auto whole = state->find(owner);
      if (whole == state->end()) continue;
      const Input* layout = layout_of_state(signature, owner);
      if (layout == nullptr) return {};
      return {.splits = splits_of(layout->sharding, whole->second->shape),
              .partial = layout->sharding.partial};
    }
  }
  return {};
}

SharedArray Contract::piece_of_state(int rank, const std::string& name, const SharedArray& whole,
                                     const Batch& batch) const {
  const Placement placement = placement_of_state(name, batch);
  const bool fits = std::ranges::all_of(placement.splits, [&](const Split& split) {
    return split.dim < std::ssize(whole->shape) && whole->shape[split.dim] == split.size;
  });
  if (!fits || placement.splits.empty()) return whole;
  return piece_of(whole, mesh_, placement, rank);
}

std::uint32_t Contract::seed_of(int rank, int random_state) const {
  const int stream = position_along(mesh_, averaged(), rank);
  return static_cast<std::uint32_t>(Random(case_.seed).at(stream).at(random_state).next());
}

std::span<const Array> Contract::upstreams_of(int rank, const Batch& batch, int step) const {
  const int first = rank * stands_for();
  return std::span(batch.steps[step].upstream).subspan(first, stands_for());
}

Array Contract::upstream_of(int rank, const Batch& batch, int step) const {
  const Signature& signature = plan_.signature();
  const std::vector<Array>& copies = batch.steps[step].upstream;
  if (side_ == Side::subject) {
    return piece_of(copies.at(position_along(mesh_, axes_of_copies(signature), rank)), mesh_,
                    placement_of(*signature.result, step), rank);
  }
  Array sum = zeros(copies.front().shape);
  for (const Array& copy : copies) add_scaled(sum, copy, 1);
  return sum;
}

// A reference's loss is already the whole. One that returns a family's tensor is given all ranks'
// upstream gradients as they are, so its gradients need the same division as theirs.
double Contract::averaging_divisor() const {
  const Signature::Output output = plan_.signature().output;
  if (output == Signature::Output::tensor) return 1;
  if (output != Signature::Output::loss) return case_.world_size();
  return side_ == Side::reference ? 1 : size_along(mesh_, averaged());
}

bool Contract::is_replicated(const std::string& term) const {
  return std::ranges::any_of(plan_.subject.declaration.replicated, [&](const std::string& glob) {
    return glob_matches(glob, term.empty() ? kLoss : term);
  });
}

Rule Contract::scalar_rule(const std::string& name, double factor) const {
  if (is_replicated(name)) return {.divisor = factor};
  return {.placement = {.partial = averaged()}, .divisor = averaging_divisor() * factor};
}

Rule Contract::term_rule(const std::string& name, int step) const {
  return scalar_rule(name, intended_factor(name, step, intended_factor(kLoss, step)));
}

Rule Contract::metric_rule(const std::string& name, int step) const {
  return scalar_rule(name, intended_factor(name, step));
}

Rule Contract::output_rule(int step) const {
  const Signature& signature = plan_.signature();
  Rule rule{.divisor = intended_factor(kOutput, step)};
  if (signature.result) rule.placement = placement_of(*signature.result, step);
  if (signature.output == Signature::Output::own_rows)
    rule.placement.splits = {by_rows(0, step, 1)};
  return rule;
}

// The gradient of what is split is split. That of what is whole is partial along the averaged axes
// until someone has averaged it, and must be whole along the others.
Rule Contract::gradient_rule(const std::string& name, bool synced, const Batch& batch,
                             int step) const {
  const double factor = intended_factor(name, step);
  const std::vector<Input>& inputs = plan_.signature().inputs;
  const auto input = std::ranges::find(inputs, name, &Input::name);
  const bool is_input = input != inputs.end();
  Placement placement = is_input ? placement_of(*input, step) : placement_of_state(name, batch);
  if (plan_.owns_steps() && !is_input) synced = !plan_.handling.has_raw_gradients;
  if (synced) {
    // DDP takes the mean, where the ranks' parts of a tensor's gradient add up.
    const bool is_mean_of_parts = plan_.signature().output == Signature::Output::tensor;
    return {.placement = {.splits = std::move(placement.splits)},
            .divisor = factor / (is_mean_of_parts ? size_along(mesh_, averaged()) : 1)};
  }
  for (const std::string& axis : averaged()) {
    if (!has_item(placement.axes(), axis)) placement.partial.push_back(axis);
  }
  return {.placement = std::move(placement), .divisor = averaging_divisor() * factor};
}

double Contract::objective(const std::vector<double>& by_rank, int step) const {
  Axes summed = averaged();
  if (plan_.signature().result) {
    std::ranges::copy(output_rule(step).placement.axes(), std::back_inserter(summed));
  }
  double total = 0;
  for (const int rank : ranks_along(mesh_, summed, 0)) total += by_rank.at(rank);
  return total / (averaging_divisor() * intended_factor(kLoss, step));
}

bool Contract::counts_in_loss(const std::string& term) const {
  return term.empty() || !plan_.skips(term);
}

bool Contract::takes_steps(const std::string& parameter) const {
  return !plan_.skips(parameter) &&
         std::ranges::none_of(plan_.handling.frozen,
                              [&](const auto& glob) { return glob_matches(glob, parameter); });
}

double Contract::intended_factor(const std::string& tensor, int step, double otherwise) const {
  if (side_ == Side::reference && !plan_.is_own_reference()) return 1;
  const std::string* factor = declared_factor(plan_.subject.declaration, tensor);
  if (factor == nullptr) return otherwise;
  // As its own reference, the subject has the factor that it would have on one rank.
  const Case seen = side_ == Side::reference ? on_one_rank(case_) : case_;
  return evaluate_factor(*factor, factor_variables(plan_.signature(), seen, step));
}

std::vector<Replica> Contract::reduce(std::span<const SharedArray* const> pieces,
                                      const Rule& rule) const {
  std::vector<Replica> replicas = assemble(pieces, mesh_, rule.placement);
  for (Replica& replica : replicas) replica.value = scaled(replica.value, 1 / rule.divisor);
  return replicas;
}

}  // namespace rankcheck
