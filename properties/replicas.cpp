#include <fmt/format.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/case/precision.h"
#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

class Replicas {
 public:
  Replicas(Trial& trial, QuantityKey key) : trial_(trial), key_(std::move(key)) {}

  // Whether it is one tensor, of which each rank has a copy.
  [[nodiscard]] bool are_meant() const {
    const Plan& plan = trial_.plan;
    if (plan.skips(key_.name) || has_item(plan.signature().ignored_buffers, key_.name))
      return false;
    const Array* start = start_on(0);
    for (int rank = 1; rank < ranks(); ++rank) {
      const Array* other = start_on(rank);
      if ((start == nullptr) != (other == nullptr) || (start != nullptr && *start != *other)) {
        return false;
      }
    }
    if ((start != nullptr && start->shape == on(0)->shape) || !is_cache_of_each_rank()) return true;
    if (!trial_.uncompared.contains(key_.name) && plan.has_reference()) return false;
    trial_.notes.insert(fmt::format(
        "{} is made late and looks like a cache of each rank's own, so its copies may differ",
        key_.name));
    return false;
  }

  [[nodiscard]] std::optional<Drift> find_drift() const {
    const int size = trial_.test_case.ranks_per_group();
    for (int rank = 1; rank < ranks(); ++rank) {
      const int first = rank / size * size;
      const Array* one = on(first);
      const Array* other = on(rank);
      if (one == other || (one != nullptr && other != nullptr && *one == *other)) continue;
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

  static const Array* find_in(const NamedArrays& arrays, const std::string& name) {
    const auto found = arrays.find(name);
    return found == arrays.end() ? nullptr : &found->second;
  }

  [[nodiscard]] const Array* on(int rank) const {
    const StepRecord& step = trial_.subject().ranks[rank].steps[key_.step];
    return find_in(key_.kind == Kind::buffer ? step.buffers : step.parameters, key_.name);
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
      int so_far = 0;
      for (int step = 0; step <= key_.step; ++step)
        so_far += trial_.test_case.steps[step].rows[rank];
      const int rows = trial_.test_case.steps[key_.step].rows[rank];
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
    if (expected != nullptr) return 2 * tolerance.of(*expected);
    const Dtype dtype = tolerance.dtype();
    return (key_.step + 1) * margin_for(dtype) * precision_of(dtype).roundoff * max_abs(value);
  }

  Trial& trial_;
  QuantityKey key_;
};

// State that starts equal on several ranks stays equal.
Judgement judge(Trial& trial, bool /*thorough*/) {
  Judgement judgement{.applies = false};
  if (trial.test_case.world_size() == 1) return judgement;
  const RankRecord& first = trial.subject().ranks.front();
  for (int step = 0; step < std::ssize(first.steps); ++step) {
    for (const Kind kind : {Kind::buffer, Kind::parameter}) {
      const StepRecord& record = first.steps[step];
      for (const auto& [name, value] : kind == Kind::buffer ? record.buffers : record.parameters) {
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

const bool kRegistered = register_property({.name = "replicas", .order = 75, .judge = judge});

}  // namespace
}  // namespace rankcheck
