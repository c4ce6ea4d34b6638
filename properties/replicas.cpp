#include <fmt/format.h>

#include <algorithm>

#include "properties/replicas.h"

#include "harness/base/text.h"
#include "harness/case/precision.h"

namespace rankcheck {
namespace {

const SharedArrays& state_in(const StepRecord& record, Kind kind) {
  if (kind == Kind::optimizer) return record.optimizer;
  return kind == Kind::buffer ? record.buffers : record.parameters;
}

class Replicas {
 public:
  Replicas(Trial& trial, QuantityKey key) : trial_(trial), key_(std::move(key)) {}

  // Whether it is one tensor, of which each rank has a copy.
  [[nodiscard]] bool are_meant() const {
    const Plan& plan = trial_.plan;
    if (plan.skips(key_.name) || has_item(plan.signature().ignored_buffers, key_.name))
      return false;
    // A sharded optimizer keeps other state on each rank, which then has no match of its shape.
    if (key_.kind == Kind::optimizer) {
      const Quantity* expected = trial_.reference().quantities().find(key_);
      const Quantity* got = trial_.got().find(key_);
      return expected != nullptr && got != nullptr && got->value->shape == expected->value->shape;
    }
    const Array* start = start_on(0);
    for (int rank = 1; rank < ranks(); ++rank) {
      const Array* other = start_on(rank);
      if ((start == nullptr) != (other == nullptr) || (start != nullptr && *start != *other)) {
        return false;
      }
    }
    const bool has_layout = layout_of_state(plan.signature(), key_.name) != nullptr;
    if ((start != nullptr && (has_layout || start->shape == on(0)->shape)) ||
        !is_cache_of_each_rank())
      return true;
    if (!trial_.uncompared.contains(key_.name) && plan.has_reference()) return false;
    if (are_all_equal()) return true;
    trial_.notes.insert(fmt::format(
        "{} is made late and looks like a cache of each rank's own, so its copies may differ",
        key_.name));
    return false;
  }

  [[nodiscard]] std::optional<Drift> find_drift() const {
    const int size = trial_.test_case.ranks_per_group();
    const Axes copies = axes_with_copies();
    for (int rank = 1; rank < ranks(); ++rank) {
      const int first = size < ranks() ? rank / size * size
                                       : first_along(mesh_of(trial_.test_case), copies, rank);
      const Array* one = on(first);
      const Array* other = on(rank);
      if (one == other || (one != nullptr && other != nullptr && *one == *other)) continue;
      if (key_.kind == Kind::optimizer && (one == nullptr || other == nullptr)) continue;
      if (one != nullptr && other != nullptr && has_nan(*one) && has_nan(*other)) continue;
      const double difference =
          one != nullptr && other != nullptr ? max_difference(one->data, other->data) : HUGE_VAL;
      if (std::isinf(difference) || difference > allowance(*one, rank / size)) {
        return Drift{.key = key_, .rank = first, .other_rank = rank, .difference = difference};
      }
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] int ranks() const { return trial_.test_case.world_size(); }

  [[nodiscard]] Axes axes_with_copies() const {
    const Contract contract(trial_.plan, trial_.test_case, Side::subject);
    const Placement split{.splits = contract.placement_of_state(key_.name, trial_.batch).splits};
    Axes axes = keys_of(contract.mesh());
    std::erase_if(axes, [&](const std::string& axis) { return has_item(split.axes(), axis); });
    return axes;
  }

  static const Array* find_in(const SharedArrays& arrays, const std::string& name) {
    const auto found = arrays.find(name);
    return found == arrays.end() ? nullptr : &*found->second;
  }

  [[nodiscard]] const Array* on(int rank) const {
    const StepRecord& step = trial_.subject().ranks[rank].steps[key_.step];
    return find_in(state_in(step, key_.kind), key_.name);
  }

  [[nodiscard]] bool are_all_equal() const {
    for (int rank = 1; rank < ranks(); ++rank) {
      if (on(rank) == nullptr || *on(rank) != *on(0)) return false;
    }
    return true;
  }

  // Null for one that appears later.
  [[nodiscard]] const Array* start_on(int rank) const {
    const Array* own = find_in(trial_.subject().ranks[rank].private_state, key_.name);
    const Batch& batch = trial_.batch;
    return own != nullptr
               ? own
               : find_in(key_.kind == Kind::buffer ? batch.buffers : batch.parameters, key_.name);
  }

  // What is made late may be a rank's labels or masks, or hold its own rows.
  [[nodiscard]] bool is_cache_of_each_rank() const {
    bool are_whole = true;
    bool are_rows = true;
    for (int rank = 0; rank < ranks(); ++rank) {
      const Array* own = on(rank);
      if (own == nullptr) continue;
      const int shard = position_along(mesh_of(trial_.test_case), {kDataAxis}, rank);
      int so_far = 0;
      for (int step = 0; step <= key_.step; ++step)
        so_far += trial_.test_case.steps[step].rows[shard];
      const int rows = trial_.test_case.steps[key_.step].rows[shard];
      are_whole &= has_only_whole_numbers(*own);
      are_rows &= !own->shape.empty() &&
                  (rows == 0 || own->shape.front() % rows == 0 || own->shape.front() == so_far);
    }
    return are_whole || are_rows;
  }

  // Ranks may add the same numbers in different orders.
  [[nodiscard]] double allowance(const Array& value, int group) const {
    QuantityKey key = key_;
    key.group = group;
    trial_.settle();
    const Tolerance& tolerance = trial_.tolerance();
    const Quantity* expected = trial_.reference().quantities().find(key);
    const Dtype dtype = tolerance.dtype();
    // Copies share all their rounding but that of the last sums. In 16 bits, a whole tolerance
    // for each would be as large as the tensor.
    if (expected != nullptr) return (is_half(dtype) ? 0.25 : 2) * tolerance.of(*expected);
    return (key_.step + 1) * margin_for(dtype) * precision_of(dtype).roundoff * max_abs(value);
  }

  Trial& trial_;
  QuantityKey key_;
};

const bool kReplicasRegistered =
    register_property({.name = "replicas", .order = 75, .judge = [](Trial& trial, bool) {
                         return judge_replicas(trial);
                       }});

}  // namespace

Judgement judge_replicas(Trial& trial) {
  Judgement judgement{.applies = false};
  if (trial.test_case.world_size() == 1) return judgement;
  const RankRecord& first = trial.subject().ranks.front();
  for (int step = 0; step < std::ssize(first.steps); ++step) {
    for (const Kind kind : {Kind::buffer, Kind::parameter, Kind::optimizer}) {
      for (const auto& [name, value] : state_in(first.steps[step], kind)) {
        if (first.local_buffers.contains(name) && !trial.plan.has_reference()) {
          trial.notes.insert("the running statistics of a plain batch norm are each rank's own");
          continue;
        }
        const Replicas replicas(trial, {.step = step, .kind = kind, .name = name});
        if (!replicas.are_meant()) continue;
        judgement.applies = true;
        if (const std::optional<Drift> drift = replicas.find_drift()) {
          return {.failure = Failure{.evidence = *drift, .tensor = name, .step = step}};
        }
      }
    }
  }
  return judgement;
}

}  // namespace rankcheck
