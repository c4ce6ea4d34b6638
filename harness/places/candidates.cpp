#include "harness/places/candidates.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/case/mesh.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

using enum Change::Kind;

// These are what the code most often lacks, and they mend a cause where a factor mends a symptom.
constexpr std::array kFirstKinds{true_offset,  true_backward,      own_backward,     keep_gradient,
                                 wait_at_once, contiguous_buffers, zero_without_rows};
constexpr std::array kLaterKinds{keep_dtype,   sum_for_average, average_for_sum, largest_for_sum,
                                 other_axis,   add_rank_offset, weigh_by_rows,   norm_of_results,
                                 no_op,        sum_result,      average_result,  largest_result,
                                 sum_gradient, add_once,        no_call,         sum_for_mean,
                                 mean_for_sum, lower_offset,    invert_mask,     transpose,
                                 scale_result, scale_gradient};
// An index may be out of range.
constexpr std::array kKindsForExceptions{true_offset, lower_offset};
// These may bring the ranks' calls in line.
constexpr std::array kKindsForCalls{wait_at_once,  contiguous_buffers, no_call,
                                    keep_gradient, keep_dtype,         no_op};

// Code repeats itself, as it gathers both image and text. A factor is wanted in one place.
bool may_be_repeated(Change::Kind kind) {
  return kind != scale_result && kind != scale_gradient && kind != transpose &&
         kind != lower_offset && kind != no_op && kind != add_once;
}

class Proposer {
 public:
  Proposer(const Case& test_case, const Failure& failure, const Departure& departure,
           std::optional<double> factor)
      : mesh_(mesh_of(test_case)),
        is_uneven_(is_uneven(test_case)),
        failure_(failure),
        departure_(departure),
        factor_(factor) {}

  // At one site: a change for each axis, operand or factor that it could have.
  [[nodiscard]] Repair changes_at(std::uint64_t key, Change::Kind kind) const {
    const SeenSite& site = departure_.trace.sites.at(key);
    const Change plain{.kind = kind, .site = key, .op = site.op};
    if (!can_reach_failure(plain, site)) return {};
    if (kind == sum_gradient) return at_common_operands(plain);
    if (!site.fitting.contains(kind) || (kind == weigh_by_rows && !is_uneven_)) return {};
    if (kind == add_once) return at_common_operands(plain);
    if (kind == scale_result || kind == scale_gradient) return with_factors(plain);
    if (kind == transpose) {
      Change second = plain;
      second.operand = 1;
      return {plain, second};
    }
    const bool reduces = kind == sum_result || kind == average_result || kind == largest_result;
    if (reduces && !departure_.partial_sites.contains(key) && !is_reduction_op(site)) return {};
    if (kind == other_axis && mesh_.size() == 1) return {};
    if (!reduces &&
        !has_item(std::array{add_rank_offset, true_offset, other_axis, norm_of_results}, kind))
      return {plain};
    Repair changes;
    for (const auto& [axis, size] : mesh_) {
      if (size > 1 || kind == other_axis) changes.emplace_back(plain).axis = axis;
    }
    return changes;
  }

  [[nodiscard]] int line_of(std::uint64_t key) const {
    return departure_.trace.sites.at(key).place.line;
  }

  [[nodiscard]] bool is_off_by_an_axis() const {
    return factor_ && std::ranges::any_of(mesh_, [&](const auto& axis) {
             return axis.second > 1 &&
                    std::abs(std::max(*factor_, 1 / *factor_) - axis.second) < 1e-5;
           });
  }

 private:
  static bool is_reduction_op(const SeenSite& site) {
    return has_item(
        std::array<std::string_view, 6>{"sum", "mean", "max", "amax", "bincount", "count_nonzero"},
        site.op);
  }

  [[nodiscard]] bool can_reach_failure(const Change& change, const SeenSite& site) const {
    if (failure_.is<Raised>()) return has_item(kKindsForExceptions, change.kind);
    if (is_about_the_run(failure_)) return has_item(kKindsForCalls, change.kind);
    if (change.kind == wait_at_once || change.kind == contiguous_buffers) return true;
    if (failure_.property == "determinism") return change.kind == no_op;
    const bool changes_gradient_alone = change.leaves_values() || site.in_backward;
    // A later step starts from what the gradients of the earlier ones have made.
    if (failure_.property == "value") return !changes_gradient_alone || failure_.step > 0;
    // The value is right, and so must stay. These may still act on gradients that the code reduces.
    return changes_gradient_alone || site.is_collective || change.kind == keep_dtype ||
           change.kind == no_op || change.kind == scale_result || change.kind == average_result ||
           change.kind == sum_result ||
           (failure_.property != "gradient" && failure_.property != "descent");
  }

  [[nodiscard]] Repair with_factors(const Change& plain) const {
    Repair changes;
    for (const auto& [axis, size] : mesh_) {
      for (const double power : {1.0, -1.0}) {
        if (size == 1) continue;
        Change& change = changes.emplace_back(plain);
        change.axis = axis;
        change.factor = power;
      }
    }
    for (const double constant : {-1.0, 0.0}) changes.emplace_back(plain).factor = constant;
    return changes;
  }

  // For each operand that is the same tensor on all ranks along an axis.
  [[nodiscard]] Repair at_common_operands(const Change& plain) const {
    const auto first_at = [&](int rank) -> const Event* {
      const auto own = departure_.trace.ranks.find(rank);
      if (own == departure_.trace.ranks.end()) return nullptr;
      const auto event = std::ranges::find(own->second.events, plain.site, &Event::site);
      return event == own->second.events.end() ? nullptr : &*event;
    };
    Repair changes;
    const Event* own = first_at(0);
    for (const auto& [axis, size] : mesh_) {
      const Event* other = size > 1 ? first_at(ranks_along(mesh_, {axis}, 0)[1]) : nullptr;
      if (own == nullptr || other == nullptr) continue;
      for (const Event::Operand& operand : own->operands_with_gradient) {
        if (std::ranges::count(other->operands_with_gradient, operand.digest,
                               &Event::Operand::digest) == 0) {
          continue;
        }
        Change& change = changes.emplace_back(plain);
        change.axis = axis;
        change.operand = operand.position;
      }
    }
    return changes;
  }

  Mesh mesh_;
  bool is_uneven_;
  const Failure& failure_;
  const Departure& departure_;
  std::optional<double> factor_;
};

void add_each_and_all(const Proposer& proposer, const std::vector<std::uint64_t>& sites,
                      Change::Kind kind, std::vector<Repair>& repairs) {
  const auto add = [&](const Repair& repair) {
    if (!has_item(repairs, repair)) repairs.push_back(repair);
  };
  // By axis; by op too; and by the line too, since C++ has a site for each caller of a line.
  std::map<std::tuple<std::string, std::string, int>, Repair> alike;
  for (const std::uint64_t site : sites) {
    for (const Change& change : proposer.changes_at(site, kind)) {
      add({change});
      alike[{change.axis, "", 0}].push_back(change);
      alike[{change.axis, change.op, 0}].push_back(change);
      alike[{change.axis, change.op, 1 + proposer.line_of(site)}].push_back(change);
    }
  }
  for (const auto& [key, all] : alike) {
    if (may_be_repeated(kind)) add(all);
  }
}

}  // namespace

std::vector<Repair> candidates_for(const Case& test_case, const Failure& failure,
                                   const Departure& departure, std::optional<double> factor) {
  const Proposer proposer(test_case, failure, departure, factor);
  // Of sites that serve equally, the last is the one that its author would change.
  std::vector<std::uint64_t> sites;
  sites.reserve(departure.trace.sites.size());
  for (const auto& [key, site] : departure.trace.sites) sites.push_back(key);
  std::ranges::sort(sites, std::greater(),
                    [&](std::uint64_t key) { return departure.trace.sites.at(key).order; });

  std::vector<Repair> repairs;
  for (const Change::Kind kind : kFirstKinds) add_each_and_all(proposer, sites, kind, repairs);
  for (const Suspect& suspect : departure.suspects) {
    // A sum over the ranks would often do too, but it costs a call.
    if (proposer.is_off_by_an_axis() && failure.property == "value") {
      add_each_and_all(proposer, {suspect.site}, scale_result, repairs);
    }
    for (const Change::Kind kind : kLaterKinds) {
      add_each_and_all(proposer, {suspect.site}, kind, repairs);
    }
  }
  for (const Change::Kind kind : kLaterKinds) add_each_and_all(proposer, sites, kind, repairs);
  // The broadest changes, which say the least about where the fault is.
  std::vector<Repair> broad;
  for (const Change::Kind kind : {keep_gradient, true_backward, own_backward}) {
    add_each_and_all(proposer, sites, kind, broad);
  }
  for (Repair& each : broad) {
    for (Change& change : each) change.passes_later_stops = true;
    repairs.push_back(std::move(each));
  }
  return repairs;
}

}  // namespace rankcheck
