#include "harness/contract/contract.h"

#include <algorithm>
#include "harness/base/random.h"
#include "harness/base/text.h"
#include "harness/case/array.h"
#include "harness/case/shape.h"
#include "harness/plan/factor.h"

namespace rankcheck {
namespace {

template <typename Wanted>
bool any_is(const Placements& placements) {
  return std::ranges::any_of(
      placements, [](const Placement& each) { return std::holds_alternative<Wanted>(each); });
}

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

bool Rule::is_split() const {
  return any_is<Split>(placements);
}

bool Rule::is_partial() const {
  return any_is<Partial>(placements);
}

Contract::Contract(const Plan& plan, const Case& test_case, Side side)
    : plan_(plan),
      case_(test_case),
      side_(plan.has_reference() ? side : Side::subject),
      mesh_{{.name = "dp",
             .size = side_ == Side::subject ? test_case.world_size() : test_case.groups()}} {}

std::vector<int> Contract::rows_of(int rank, int step) const {
  const int first = rank * stands_for();
  const auto begin = case_.steps[step].rows.begin() + first;
  return {begin, begin + stands_for()};
}

Split Contract::by_rows(int step, std::int64_t fold) const {
  Split split{.sizes = std::vector<std::int64_t>(ranks())};
  const int each = stands_for();
  for (int rank = 0; rank < case_.world_size(); ++rank) {
    split.sizes[rank / each] += case_.steps[step].rows[rank] * fold;
  }
  return split;
}

Placements Contract::placements_of(const Input& input, int step) const {
  if (!input.is_split()) return {Replicated()};
  return {by_rows(step, fold_of(input, case_))};
}

Array Contract::input_of(int rank, const Input& input, const Batch& batch, int step) const {
  return piece_of(batch.steps[step].inputs.at(input.name), mesh_, placements_of(input, step), rank);
}

std::uint32_t Contract::seed_of(int rank, int random_state) const {
  return static_cast<std::uint32_t>(Random(case_.seed).at(rank).at(random_state).next());
}

std::span<const Array> Contract::upstreams_of(int rank, const Batch& batch, int step) const {
  const int first = rank * stands_for();
  return std::span(batch.steps[step].upstream).subspan(first, stands_for());
}

// A reference's loss is already the whole. One that returns a tensor is given all ranks' upstream
// gradients as they are, so its gradients need the same division as theirs.
double Contract::averaging_divisor() const {
  const bool is_whole =
      side_ == Side::reference && plan_.signature().output == Signature::Output::loss;
  return is_whole ? 1 : case_.world_size();
}

Rule Contract::term_rule(const std::string& name, int step) const {
  return {
      .placements = {Partial()},
      .divisor = averaging_divisor() * intended_factor(name, step, intended_factor(kLoss, step))};
}

Rule Contract::metric_rule(const std::string& name, int step) const {
  return {.placements = {Partial()}, .divisor = averaging_divisor() * intended_factor(name, step)};
}

Rule Contract::output_rule(int step) const {
  const bool on_each_rank = plan_.signature().output == Signature::Output::all_rows;
  return {.placements = {on_each_rank ? Placement(Replicated()) : by_rows(step, 1)},
          .divisor = intended_factor(kOutput, step)};
}

// The gradient of what is split is split, and that of what is replicated is partial until someone
// has averaged it.
Rule Contract::gradient_rule(const std::string& name, bool synced, int step) const {
  const double factor = intended_factor(name, step);
  if (synced) return {.placements = {Replicated()}, .divisor = factor};
  const std::vector<Input>& inputs = plan_.signature().inputs;
  const auto input = std::ranges::find(inputs, name, &Input::name);
  const bool is_split = input != inputs.end() && input->is_split();
  return {.placements = is_split ? placements_of(*input, step) : Placements{Partial()},
          .divisor = averaging_divisor() * factor};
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
  Case seen = case_;
  if (side_ == Side::reference) {
    for (Step& each : seen.steps) each.rows = {total_rows(each.rows)};
  }
  return evaluate_factor(*factor, factor_variables(plan_.signature(), seen, step));
}

std::vector<Replica> Contract::reduce(std::span<const Array* const> pieces,
                                      const Rule& rule) const {
  std::vector<Replica> replicas = assemble(pieces, mesh_, rule.placements);
  for (Replica& replica : replicas) scale(replica.value, 1 / rule.divisor);
  return replicas;
}

}  // namespace rankcheck
