#include "harness/oracle/quantity.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "harness/base/text.h"
#include "harness/contract/contract.h"

namespace rankcheck {
namespace {

class Reducer {
 public:
  Reducer(const Plan& plan, const Case& test_case, const Batch& batch, const Run& run,
          const Quantities* reference)
      : plan_(plan),
        case_(test_case),
        batch_(batch),
        run_(run),
        reference_(reference),
        contract_(plan, test_case, reference == nullptr ? Side::reference : Side::subject) {
    for (const RankRecord& rank : run.ranks) {
      for (const auto& [name, start] : rank.private_state) private_.insert(name);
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
      add_state(Kind::buffer, &StepRecord::buffers);
      add_state(Kind::parameter, &StepRecord::parameters);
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

  // `piece` gives a rank's array, or null.
  template <typename Piece>
  [[nodiscard]] std::vector<Quantity> reduced(const QuantityKey& key, const Rule& rule,
                                              const Piece& piece) const {
    std::vector<const Array*> pieces(ranks());
    for (int rank = 0; rank < ranks(); ++rank) pieces[rank] = piece(record(rank));
    std::vector<Quantity> quantities;
    for (auto& [rank, value] : contract_.reduce(pieces, rule)) {
      quantities.push_back(
          {.key = key, .rank = rank, .by_row = rule.is_split(), .value = std::move(value)});
    }
    return quantities;
  }

  // A rank without rows may return constants, which show nothing.
  [[nodiscard]] std::set<std::string> terms_of_loss() const {
    std::array<std::set<std::string>, 2> by_has_gradient;
    for (int rank = 0; rank < ranks(); ++rank) {
      const StepRecord& own = record(rank);
      by_has_gradient.at(own.has_gradient ? 1 : 0)
          .insert(own.terms_of_loss.begin(), own.terms_of_loss.end());
    }
    return by_has_gradient.at(by_has_gradient[1].empty() ? 0 : 1);
  }

  void add_terms() {
    const std::set<std::string> of_loss = terms_of_loss();
    std::map<std::string, std::vector<Array>> terms;
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const auto& [name, value] : record(rank).terms) {
        terms.try_emplace(name, ranks()).first->second[rank].data = {value};
      }
    }
    double total = 0;
    for (const auto& [name, values] : terms) {
      if (!contract_.counts_in_loss(name)) {
        result_.skipped.insert(name);
        continue;
      }
      std::vector<const Array*> pieces;
      pieces.reserve(values.size());
      for (const Array& value : values) pieces.push_back(value.data.empty() ? nullptr : &value);
      const bool is_summed = name.empty() || of_loss.contains(name);
      const Rule rule =
          is_summed ? contract_.term_rule(name, step_) : contract_.metric_rule(name, step_);
      Array value = contract_.reduce(pieces, rule).front().value;
      if (is_summed) total += value.data.front();
      if (!name.empty() && name != kLoss)
        add({.key = key(Kind::term, name), .value = std::move(value)});
    }
    add({.key = key(Kind::loss, kLoss), .value = {.data = {total}}});
  }

  void add_output() {
    const auto output = [](const StepRecord& each) {
      return each.output ? &*each.output : nullptr;
    };
    for (Quantity& each :
         reduced(key(Kind::output, kOutput), contract_.output_rule(step_), output)) {
      add(std::move(each));
    }
  }

  void add_gradients() {
    std::set<std::string> names = names_in(&StepRecord::gradients);
    for (const Input& input : plan_.signature().inputs) {
      if (names.erase(input.name) > 0) add_gradient(input.name, input.unit);
    }
    for (const std::string& name : names) {
      if (!private_.contains(name)) add_gradient(name, false);
    }
  }

  void add_gradient(const std::string& name, bool of_unit_rows) {
    const auto gradient = [&](const StepRecord& each) {
      const auto found = each.gradients.find(name);
      return found == each.gradients.end() ? nullptr : &found->second;
    };
    const Rule rule =
        contract_.gradient_rule(name, run_.ranks.front().synced_parameters.contains(name), step_);
    for (Quantity& each : reduced(key(Kind::gradient, name), rule, gradient)) {
      if (of_unit_rows) {
        each.size = max_abs(each.value);
        remove_radial_part(each.value, batch_.steps[step_].inputs.at(name));
      }
      add(std::move(each));
    }
  }

  void add_exposed() {
    for (const std::string& name : names_in(&StepRecord::exposed)) {
      const bool mask = has_item(plan_.signature().exposed_masks, name) ||
                        std::ranges::any_of(plan_.signature().mask_globs, [&](const auto& glob) {
                          return glob_matches(glob, name);
                        });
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

  void add_state(Kind kind, Member member) {
    for (const std::string& name : names_in(member)) {
      if (private_.contains(name) || has_item(plan_.signature().ignored_buffers, name)) continue;
      if (kind == Kind::buffer && add_as_rows_of_reference(name)) continue;
      for_each_holder(member, name, 0, ranks(), [&](int rank, const Array& array) {
        add({.key = key(kind, name, rank / ranks_per_group()), .rank = rank, .value = array});
      });
    }
  }

  // For a buffer in which each rank keeps its own rows. Whole numbers are cached labels or masks,
  // whose order is the code's own affair.
  bool add_as_rows_of_reference(const std::string& name) {
    const Quantity* expected = of_reference() ? nullptr : reference_->find(key(Kind::buffer, name));
    if (expected == nullptr || ranks() == 1 || plan_.signature().is_layer()) return false;
    Array whole;
    for_each_holder(&StepRecord::buffers, name, 0, ranks(),
                    [&](int, const Array& part) { append_rows(whole, part); });
    if (whole.data.empty() || whole.shape != expected->value.shape ||
        has_only_whole_numbers(whole)) {
      return false;
    }
    add({.key = expected->key, .by_row = true, .value = std::move(whole)});
    return true;
  }

  const Plan& plan_;
  const Case& case_;
  const Batch& batch_;
  const Run& run_;
  const Quantities* reference_;
  Contract contract_;
  std::set<std::string> private_;
  int step_ = 0;
  Quantities result_;
};

}  // namespace

const Quantity* Quantities::find(const QuantityKey& key) const {
  const auto found = std::ranges::find(all, key, &Quantity::key);
  return found == all.end() ? nullptr : &*found;
}

const Quantity* Quantities::counterpart_of(const Quantity& other) const {
  const Quantity* found = find(other.key);
  // The ranks' copies lie side by side.
  for (const Quantity* each = found;
       found != nullptr && each != all.data() + all.size() && each->key == other.key; ++each) {
    if (each->rank == other.rank) return each;
  }
  return found;
}

double Quantities::distance_to(const Quantity& other) const {
  const Quantity* own = counterpart_of(other);
  return own == nullptr ? HUGE_VAL : max_difference(own->value.data, other.value.data);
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
  for (const std::string& name : record.terms_of_loss) total += record.terms.at(name);
  return total;
}

}  // namespace rankcheck
