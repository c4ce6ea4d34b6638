#include "harness/oracle/quantity.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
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
        add_metrics();
      } else {
        add_output();
      }
      add_gradients();
      add_exposed();
      add_state(Kind::buffer, &StepRecord::buffers);
      add_state(Kind::parameter, &StepRecord::parameters);
      add_state(Kind::optimizer, &StepRecord::optimizer);
    }
    std::ranges::stable_sort(result_.all, {}, [](const Quantity& quantity) {
      return std::pair(quantity.key.step, quantity.key.kind);
    });
    std::vector<std::size_t>& indices = result_.in_order_of_keys;
    indices.resize(result_.all.size());
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::sort(indices, {}, [&](const std::size_t& index) {
      return std::tie(result_.all[index].key, index);
    });
    return std::move(result_);
  }

 private:
  using Member = SharedArrays StepRecord::*;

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
      const SharedArrays& arrays = record(rank).*member;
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
    std::vector<const SharedArray*> pieces(ranks());
    for (int rank = 0; rank < ranks(); ++rank) pieces[rank] = piece(record(rank));
    return reduced_pieces(key, rule, pieces);
  }

  [[nodiscard]] std::vector<Quantity> reduced_pieces(
      const QuantityKey& key, const Rule& rule, std::span<const SharedArray* const> pieces) const {
    const bool on_mesh = !case_.axes.empty();
    std::vector<Quantity> quantities;
    for (auto& [rank, value] : contract_.reduce(pieces, rule)) {
      quantities.push_back({.key = key,
                            .rank = rank,
                            .by_row = rule.is_split() && !on_mesh,
                            .value = std::move(value),
                            .placement = on_mesh ? rule.placement : Placement()});
    }
    return quantities;
  }

  static auto piece_in(Member member, const std::string& name) {
    return [member, &name](const StepRecord& each) {
      const auto found = (each.*member).find(name);
      return found == (each.*member).end() ? nullptr : &found->second;
    };
  }

  // Each rank's value, or NaN where one that must have it has none.
  [[nodiscard]] std::vector<Quantity> reduced_term(const std::string& name,
                                                   const Rule& rule) const {
    std::vector<SharedArray> values(ranks());
    std::vector<const SharedArray*> pieces(ranks());
    for (int rank = 0; rank < ranks(); ++rank) {
      const auto found = record(rank).terms.find(name);
      const bool has_it = found != record(rank).terms.end();
      if (!has_it && !contract_.is_replicated(name)) continue;
      values[rank] = Array{.data = {has_it ? found->second : std::nan("")}};
      pieces[rank] = &values[rank];
    }
    return reduced_pieces(key(Kind::term, name), rule, pieces);
  }

  // One for each replica of the term that has the most.
  void add_total(const std::vector<std::pair<Rule, std::vector<Quantity>>>& terms) {
    const auto most =
        std::ranges::max_element(terms, {}, [](const auto& term) { return term.second.size(); });
    for (Quantity total : terms.empty() ? std::vector<Quantity>(1) : most->second) {
      total.key = key(Kind::loss, kLoss);
      Array sum{.data = {0}};
      for (const auto& [rule, replicas] : terms) {
        const int first =
            first_along(contract_.mesh(), rule.placement.partial, total.rank.value_or(0));
        for (const Quantity& each : replicas) {
          if (each.rank.value_or(0) == first) add_scaled(sum, each.value, 1);
        }
      }
      total.value = std::move(sum);
      add(std::move(total));
    }
  }

  void add_metrics() {
    for (const std::string& name : names_in(&StepRecord::metrics)) {
      for (Quantity& each : reduced(key(Kind::term, name), contract_.metric_rule(name, step_),
                                    piece_in(&StepRecord::metrics, name))) {
        add(std::move(each));
      }
    }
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
    std::set<std::string> names;
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const auto& [name, value] : record(rank).terms) names.insert(name);
    }
    std::vector<std::pair<Rule, std::vector<Quantity>>> summed;
    for (const std::string& name : names) {
      if (!contract_.counts_in_loss(name)) {
        result_.skipped.insert(name);
        continue;
      }
      const bool is_summed = name.empty() || of_loss.contains(name);
      Rule rule = is_summed ? contract_.term_rule(name, step_) : contract_.metric_rule(name, step_);
      std::vector<Quantity> replicas = reduced_term(name, rule);
      if (!name.empty() && name != kLoss) {
        for (const Quantity& each : replicas) add(each);
      }
      if (is_summed) summed.emplace_back(std::move(rule), std::move(replicas));
    }
    add_total(summed);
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
    const Rule rule = contract_.gradient_rule(
        name, run_.ranks.front().synced_parameters.contains(name), batch_, step_);
    for (Quantity& each :
         reduced(key(Kind::gradient, name), rule, piece_in(&StepRecord::gradients, name))) {
      if (of_unit_rows) {
        each.size = max_abs(each.value);
        Array tangent = each.value;
        remove_radial_part(tangent, batch_.steps[step_].inputs.at(name));
        each.value = std::move(tangent);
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

  [[nodiscard]] Axes other_axes() const { return keys_of(case_.axis_sizes); }

  void add_exposed_of_group(const QuantityKey& key) {
    const Quantity* expected = of_reference() ? nullptr : reference_->find(key);
    std::vector<Quantity> copies;
    Array whole;
    bool each_is_whole = expected != nullptr;
    for_each_holder(&StepRecord::exposed, key.name, key.group * ranks_per_group(),
                    ranks_per_group(), [&](int rank, const SharedArray& part) {
                      each_is_whole = each_is_whole && same_shape(part, expected->value);
                      copies.push_back({.key = key, .rank = rank, .value = part});
                      if (position_along(contract_.mesh(), other_axes(), rank) == 0) {
                        append_rows(whole, part);
                      }
                    });
    if (!each_is_whole && copies.size() > 1) {
      copies = {{.key = key, .by_row = true, .value = whole}};
    }
    for (Quantity& copy : copies) add(std::move(copy));
  }

  void add_state(Kind kind, Member member) {
    for (const std::string& name : names_in(member)) {
      if (private_.contains(name) || has_item(plan_.signature().ignored_buffers, name)) continue;
      if (!case_.axes.empty()) {
        const Rule rule{.placement = {.splits = contract_.placement_of_state(name, batch_).splits}};
        for (Quantity& each : reduced(key(kind, name), rule, piece_in(member, name))) {
          add(std::move(each));
        }
        continue;
      }
      if (kind == Kind::buffer && add_as_rows_of_reference(name)) continue;
      for_each_holder(member, name, 0, ranks(), [&](int rank, const SharedArray& array) {
        add({.key = key(kind, name, rank / ranks_per_group()), .rank = rank, .value = array});
      });
    }
  }

  // For a buffer in which each rank keeps its own rows. Whole numbers are cached labels or masks,
  // whose order is the code's own affair.
  bool add_as_rows_of_reference(const std::string& name) {
    const Quantity* expected = of_reference() ? nullptr : reference_->find(key(Kind::buffer, name));
    if (expected == nullptr || ranks() == 1 || plan_.signature().is_layer()) return false;
    std::size_t elements = 0;
    for_each_holder(&StepRecord::buffers, name, 0, ranks(),
                    [&](int, const Array& part) { elements += part.data.size(); });
    if (elements != expected->value->data.size()) return false;
    Array whole;
    for_each_holder(&StepRecord::buffers, name, 0, ranks(),
                    [&](int, const Array& part) { append_rows(whole, part); });
    if (whole.data.empty() || whole.shape != expected->value->shape ||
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
  const auto found = std::ranges::lower_bound(
      in_order_of_keys, key, {},
      [&](std::size_t index) -> const QuantityKey& { return all[index].key; });
  return found != in_order_of_keys.end() && all[*found].key == key ? &all[*found] : nullptr;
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
  return own == nullptr ? HUGE_VAL : max_difference(own->value->data, other.value->data);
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
