#include "harness/oracle/quantity.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "harness/contract/contract.h"
#include "harness/base/text.h"

namespace rankcheck {
namespace {

class Reducer {
 public:
  Reducer(const Plan& plan, const Case& test_case, const Batch& batch, const Run& run,
          const Quantities* reference)
      : plan_(plan), case_(test_case), batch_(batch), run_(run), reference_(reference) {
    for (const RankRecord& rank : run.ranks) {
      private_.insert(rank.private_state.begin(), rank.private_state.end());
    }
  }

  Quantities reduce() && {
    for (step_ = 0; step_ < std::ssize(run_.ranks.front().steps); ++step_) {
      if (plan_.signature().output == Signature::Output::loss) {
        add_terms();
      } else {
        add_output();
      }
      add_gradients();
      add_exposed();
      add_state(Kind::buffer, &StepRecord::buffers, batch_.buffers);
      add_state(Kind::parameter, &StepRecord::parameters, batch_.parameters);
    }
    std::ranges::stable_sort(result_.all, {}, [](const Quantity& quantity) {
      return std::pair(quantity.key.step, quantity.key.kind);
    });
    return std::move(result_);
  }

 private:
  using Member = NamedArrays StepRecord::*;

  [[nodiscard]] bool of_reference() const { return reference_ == nullptr; }
  [[nodiscard]] int ranks() const { return static_cast<int>(run_.ranks.size()); }
  [[nodiscard]] int ranks_per_group() const { return ranks() / case_.groups(); }
  [[nodiscard]] const StepRecord& record(int rank) const { return run_.ranks[rank].steps[step_]; }

  [[nodiscard]] QuantityKey key(Kind kind, const std::string& name, int group = 0) const {
    return {.step = step_, .kind = kind, .name = name, .group = group};
  }

  [[nodiscard]] std::set<std::string> names_in(Member member) const {
    std::set<std::string> names;
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const auto& [name, array] : record(rank).*member) names.insert(name);
    }
    return names;
  }

  // Calls `visit` with each rank in [first, first + count) that has the array.
  template <typename Visit>
  void for_each_holder(Member member, const std::string& name, int first, int count,
                       const Visit& visit) const {
    for (int rank = first; rank < first + count; ++rank) {
      const NamedArrays& arrays = record(rank).*member;
      if (const auto found = arrays.find(name); found != arrays.end()) visit(rank, found->second);
    }
  }

  bool skips(const std::string& name) {
    if (!plan_.skips(name)) return false;
    result_.skipped.insert(name);
    return true;
  }

  void add(Quantity quantity) {
    if (skips(quantity.key.name)) return;
    quantity.size = std::max(quantity.size, max_abs(quantity.value));
    result_.all.push_back(std::move(quantity));
  }

  void add_terms() {
    std::map<std::string, double> terms;
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const auto& [name, value] : record(rank).terms) terms[name] += value;
    }
    const double factor = intended_factor(plan_, case_, of_reference(), kLoss, step_);
    double total = 0;
    for (auto [name, value] : terms) {
      if (!name.empty() && skips(name)) continue;
      value /= rank_divisor(plan_, case_, of_reference()) *
               intended_factor(plan_, case_, of_reference(), name, step_, factor);
      total += value;
      if (!name.empty()) add({.key = key(Kind::term, name), .value = {.data = {value}}});
    }
    add({.key = key(Kind::loss, kLoss), .value = {.data = {total}}});
  }

  void add_output() {
    const bool on_each_rank = plan_.signature().output == Signature::Output::all_rows;
    const double factor = intended_factor(plan_, case_, of_reference(), kOutput, step_);
    Array whole;
    for (int rank = 0; rank < ranks(); ++rank) {
      Array output = record(rank).output.value_or(Array());
      scale(output, 1 / factor);
      if (on_each_rank) {
        add({.key = key(Kind::output, kOutput), .rank = rank, .value = std::move(output)});
      } else {
        append_rows(whole, output);
      }
    }
    if (!on_each_rank) add({.key = key(Kind::output, kOutput), .by_row = true, .value = whole});
  }

  void add_gradients() {
    std::set<std::string> names = names_in(&StepRecord::gradients);
    for (const Input& input : plan_.signature().inputs) {
      if (names.erase(input.name) == 0) continue;
      if (input.is_split()) {
        add_split_gradient(input);
      } else {
        add_shared_gradient(input.name);
      }
    }
    for (const std::string& name : names) {
      if (!private_.contains(name)) add_shared_gradient(name);
    }
  }

  [[nodiscard]] Quantity divided(const std::string& name, Array gradient, bool averaged) const {
    scale(gradient, 1 / gradient_divisor(plan_, case_, of_reference(), averaged, name, step_));
    return {.key = key(Kind::gradient, name), .value = std::move(gradient)};
  }

  void add_split_gradient(const Input& input) {
    Array whole;
    for_each_holder(&StepRecord::gradients, input.name, 0, ranks(),
                    [&](int, const Array& part) { append_rows(whole, part); });
    Quantity quantity = divided(input.name, std::move(whole), false);
    quantity.by_row = true;
    quantity.size = max_abs(quantity.value);
    if (input.unit) remove_radial_part(quantity.value, batch_.steps[step_].inputs.at(input.name));
    add(std::move(quantity));
  }

  void add_shared_gradient(const std::string& name) {
    const bool averaged = run_.ranks.front().synced_parameters.contains(name);
    std::optional<Array> sum;
    for_each_holder(&StepRecord::gradients, name, 0, ranks(), [&](int rank, const Array& part) {
      if (averaged) {
        Quantity quantity = divided(name, part, true);
        quantity.rank = rank;
        add(std::move(quantity));
      } else if (sum) {
        add_scaled(*sum, part, 1);
      } else {
        sum = part;
      }
    });
    if (sum) add(divided(name, std::move(*sum), false));
  }

  void add_exposed() {
    for (const std::string& name : names_in(&StepRecord::exposed)) {
      const bool mask = has_item(plan_.signature().exposed_masks, name) || name.ends_with("mask");
      for (int group = 0; group < case_.groups(); ++group) {
        add_exposed_of_group(key(mask ? Kind::mask : Kind::statistic, name, group));
      }
    }
  }

  void add_exposed_of_group(const QuantityKey& key) {
    const Quantity* expected = of_reference() ? nullptr : reference_->find(key);
    std::vector<Quantity> copies;
    Array whole;
    bool each_is_whole = expected != nullptr;
    for_each_holder(&StepRecord::exposed, key.name, key.group * ranks_per_group(),
                    ranks_per_group(), [&](int rank, const Array& part) {
                      each_is_whole = each_is_whole && same_shape(part, expected->value);
                      copies.push_back({.key = key, .rank = rank, .value = part});
                      append_rows(whole, part);
                    });
    if (!each_is_whole && copies.size() > 1) {
      copies = {{.key = key, .by_row = true, .value = whole}};
    }
    for (Quantity& copy : copies) add(std::move(copy));
  }

  void add_state(Kind kind, Member member, const NamedArrays& at_start) {
    for (const auto& [name, initial] : at_start) {
      if (private_.contains(name) || has_item(plan_.signature().ignored_buffers, name)) continue;
      for_each_holder(member, name, 0, ranks(), [&](int rank, const Array& array) {
        add({.key = key(kind, name, rank / ranks_per_group()), .rank = rank, .value = array});
      });
    }
  }

  const Plan& plan_;
  const Case& case_;
  const Batch& batch_;
  const Run& run_;
  const Quantities* reference_;
  std::set<std::string> private_;
  int step_ = 0;
  Quantities result_;
};

}  // namespace

const Quantity* Quantities::find(const QuantityKey& key) const {
  const auto found = std::ranges::find(all, key, &Quantity::key);
  return found == all.end() ? nullptr : &*found;
}

Quantities reduce_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                            const Run& run) {
  return Reducer(plan, test_case, batch, run, nullptr).reduce();
}

Quantities reduce_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                          const Run& run, const Quantities& reference) {
  return Reducer(plan, test_case, batch, run, &reference).reduce();
}

double loss_of(const StepRecord& record) {
  double total = 0;
  for (const auto& [name, value] : record.terms) total += value;
  return total;
}

std::string describe(const QuantityKey& key) {
  switch (key.kind) {
    case Kind::loss:
    case Kind::output:
      return "the " + key.name;
    case Kind::term:
      return "the term " + key.name;
    case Kind::gradient:
      return "the gradient of " + key.name;
    case Kind::mask:
    case Kind::statistic:
      return "the exposed " + key.name;
    case Kind::buffer:
      return "the buffer " + key.name;
    case Kind::parameter:
      break;
  }
  return fmt::format("the parameter {} after an SGD step", key.name);
}

}  // namespace rankcheck
