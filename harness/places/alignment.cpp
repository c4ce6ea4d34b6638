#include "harness/places/alignment.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/case/array.h"

namespace rankcheck {
namespace {

using Parts = std::vector<const Array*>;

bool is_near(const Array& got, const Array& expected, double slack) {
  return max_difference(got.data, expected.data) <=
         slack * std::max(max_abs(expected), max_abs(got));
}

template <typename Combine>
Array combined(const Parts& parts, const Combine& combine) {
  Array whole = *parts.front();
  for (const Array* part : std::span(parts).subspan(1)) {
    std::ranges::transform(whole.data, part->data, whole.data.begin(), combine);
  }
  return whole;
}

Array times(Array array, double factor) {
  scale(array, factor);
  return array;
}

// Along the one dim in which they fall short of the whole. Empty if there is none.
std::optional<Array> concatenated(const Parts& parts, const Array& whole) {
  const Shape& shape = parts.front()->shape;
  if (shape.size() != whole.shape.size()) return std::nullopt;
  const std::size_t dim = std::ranges::mismatch(shape, whole.shape).in1 - shape.begin();
  const std::int64_t blocks = elements_of(std::span(whole.shape).first(dim));
  if (dim == shape.size() || blocks == 0) return std::nullopt;
  Array joined{.shape = whole.shape};
  for (std::int64_t block = 0; block < blocks; ++block) {
    for (const Array* part : parts) {
      const std::int64_t length = std::ssize(part->data) / blocks;
      joined.data.insert(joined.data.end(), part->data.begin() + (block * length),
                         part->data.begin() + ((block + 1) * length));
    }
  }
  return joined.data.size() == whole.data.size() ? std::optional(joined) : std::nullopt;
}

// For pieces that lie in any order, or overlap.
bool has_all_of(const Array& whole, const Parts& parts, double slack) {
  std::vector<double> sorted = whole.data;
  std::erase_if(sorted, [](double each) { return std::isnan(each); });
  std::ranges::sort(sorted);
  const double within = slack * max_abs(whole);
  return std::ranges::all_of(parts, [&](const Array* part) {
    return std::ranges::all_of(part->data, [&](double element) {
      const auto next = std::ranges::lower_bound(sorted, element - within);
      return next != sorted.end() && *next <= element + within;
    });
  });
}

int axes_above_one(const Mesh& mesh) {
  return static_cast<int>(std::ranges::count_if(mesh, [](auto& axis) { return axis.second > 1; }));
}

}  // namespace

Alignment::Alignment(const RunTrace& failing, const RunTrace& standard, Mesh mesh, double slack)
    : failing_(failing),
      standard_(standard),
      mesh_(std::move(mesh)),
      slack_(slack),
      own_visits_(visits_of(failing)),
      standard_visits_(visits_of(standard)) {}

std::map<int, Alignment::Visits> Alignment::visits_of(const RunTrace& trace) {
  std::map<int, Visits> visits;
  for (const auto& [rank, own] : trace.ranks) {
    for (int index = 0; index < std::ssize(own.events); ++index) {
      visits[rank][{own.events[index].site, own.events[index].step}].push_back(index);
    }
  }
  return visits;
}

const Event* Alignment::same_visit(const RunTrace& trace, const std::map<int, Visits>& visits,
                                   int other_rank, int rank, int index) const {
  const Event& event = failing_.ranks.at(rank).events[index];
  const std::pair key(event.site, event.step);
  const std::vector<int>& own = own_visits_.at(rank).at(key);
  const auto theirs = visits.find(other_rank);
  if (theirs == visits.end() || !theirs->second.contains(key)) return nullptr;
  const std::vector<int>& others = theirs->second.at(key);
  if (others.size() != own.size()) return nullptr;
  return &trace.ranks.at(other_rank)
              .events[others[std::ranges::lower_bound(own, index) - own.begin()]];
}

std::vector<const Event*> Alignment::on_each_rank(int rank, int index) const {
  std::vector<const Event*> events;
  events.reserve(failing_.ranks.size());
  for (const auto& [other, own] : failing_.ranks) {
    events.push_back(same_visit(failing_, own_visits_, other, rank, index));
  }
  return events;
}

const Event* Alignment::counterpart(int rank, int index) const {
  return same_visit(standard_, standard_visits_, has_one_rank_standard() ? 0 : rank, rank, index);
}

Makeup Alignment::makeup_among(const Parts& values, const Array& whole) const {
  const auto is_whole = [&](const Array* value) { return value->data.size() == whole.data.size(); };
  if (!std::ranges::all_of(values, is_whole)) {
    // Rows that are split along `dp` alone must come in order.
    const bool is_plain = mesh_.size() == 1 && mesh_.front().first == kDataAxis;
    const std::optional<Array> joined = concatenated(values, whole);
    const bool fits =
        joined && is_plain ? is_near(*joined, whole, slack_) : has_all_of(whole, values, slack_);
    return fits ? Makeup::pieces : Makeup::none;
  }
  if (std::ranges::all_of(values, [&](const Array* v) { return is_near(*v, whole, slack_); })) {
    return Makeup::common;
  }
  const Array sum = combined(values, std::plus());
  if (is_near(sum, whole, slack_)) return Makeup::sum;
  if (is_near(times(sum, 1.0 / static_cast<double>(values.size())), whole, slack_)) {
    return Makeup::mean;
  }
  // A sum along one axis, and a mean or a copy along the others.
  for (const auto& [axis, size] : mesh_) {
    if (is_near(times(sum, 1.0 / size), whole, slack_)) return Makeup::sum;
  }
  const bool is_extreme = is_near(combined(values, std::ranges::max), whole, slack_) ||
                          is_near(combined(values, std::ranges::min), whole, slack_);
  return is_extreme ? Makeup::extreme : Makeup::none;
}

std::optional<Makeup> Alignment::makeup_of(int rank, int index) const {
  const auto [known, is_new] = makeups_.try_emplace({rank, index});
  const Event& event = failing_.ranks.at(rank).events[index];
  if (!is_new || !event.value) return known->second;
  Parts values{&*event.value};
  if (has_one_rank_standard()) {
    values.clear();
    for (const Event* each : on_each_rank(rank, index)) {
      if (each != nullptr && each->value) values.push_back(&*each->value);
    }
  }
  if (const Event* other = counterpart(rank, index)) {
    if (!other->value) return known->second;
    // As where each rank pairs its own rows alone: all that they have is right, but some is
    // missing.
    std::size_t elements = 0;
    for (const Array* value : values) elements += value->data.size();
    known->second =
        elements < other->value->data.size() ? Makeup::none : makeup_among(values, *other->value);
    return known->second;
  }
  known->second = makeup_of_any_in(event.step, values);
  return known->second;
}

Makeup Alignment::makeup_of_any_in(int step, const Parts& values) const {
  double size = 0;
  for (const Array* value : values) size = std::max(size, max_abs(*value));
  const RankEvents& standard = standard_.ranks.begin()->second;
  for (const std::vector<Event>* others : {&standard.events, &standard.leaves}) {
    for (const Event& other : *others) {
      if (other.step != step || !other.value || other.value->data.empty()) continue;
      // Zeros are among the elements of any mask.
      if (size < slack_ * max_abs(*other.value)) continue;
      const Makeup makeup = makeup_among(values, *other.value);
      if (makeup != Makeup::none) return makeup;
    }
  }
  return Makeup::none;
}

std::optional<bool> Alignment::gradient_agrees(int rank, int index, bool averaged) const {
  const Event* other = counterpart(rank, index);
  const std::optional<Makeup> makeup = makeup_of(rank, index);
  if (other == nullptr || !other->gradient || !makeup) return std::nullopt;
  const Array& expected = *other->gradient;
  const Event& own = failing_.ranks.at(rank).events[index];
  if (!has_one_rank_standard()) return own.gradient && is_near(*own.gradient, expected, slack_);

  std::vector<Array> gradients;
  for (const Event* each : on_each_rank(rank, index)) {
    if (each == nullptr || !each->value || axes_above_one(mesh_) > 1) return std::nullopt;
    gradients.push_back(each->gradient.value_or(zeros(each->value->shape)));
  }
  const auto ranks = static_cast<double>(gradients.size());
  Parts parts;
  for (Array& gradient : gradients) {
    if (averaged) scale(gradient, 1 / ranks);
    parts.push_back(&gradient);
  }
  const auto each_is = [&](double factor) {
    return std::ranges::all_of(
        parts, [&](const Array* part) { return is_near(times(*part, factor), expected, slack_); });
  };
  if (*makeup == Makeup::pieces) return makeup_among(parts, expected) == Makeup::pieces;
  if (*makeup == Makeup::sum) return each_is(1);
  if (*makeup == Makeup::mean) return each_is(ranks);
  if (*makeup != Makeup::common) return std::nullopt;
  return is_near(combined(parts, std::plus()), expected, slack_) || (!averaged && each_is(1));
}

}  // namespace rankcheck
