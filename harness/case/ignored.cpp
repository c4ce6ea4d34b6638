#include "harness/case/ignored.h"

#include <algorithm>
#include <array>

#include "harness/base/random.h"
#include "harness/case/mesh.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

// Case files depend on these numbers.
constexpr std::array kIgnoredShares{0.0, 0.2, 0.5, 0.5, 0.8};
constexpr int kOneWholeRowIn = 6;
constexpr int kOneWholeRankIn = 4;

class Ignorer {
 public:
  Ignorer(const Input& input, const Case& test_case)
      : stream_(Random(test_case.seed).at(input.name).at("ignored")),
        share_(kIgnoredShares.at(stream_.at("share").below(kIgnoredShares.size()))) {}

  // Negative in most cases.
  [[nodiscard]] int emptied_among(int ranks) const {
    if (ranks == 1 || stream_.at("whether").below(kOneWholeRankIn) > 0) return -1;
    return static_cast<int>(stream_.at("which").below(ranks));
  }

  [[nodiscard]] bool ignores(std::int64_t row, std::int64_t column) const {
    const Random own = stream_.at(row);
    return share_ > 0 &&
           (own.at("all").below(kOneWholeRowIn) == 0 || own.at(column).uniform() < share_);
  }

 private:
  Random stream_;
  double share_;
};

struct RowFate {
  bool is_emptied = false;
  bool keeps_last = false;
};

RowFate fate_of_row(const Ignorer& ignorer, const Case& test_case, int row_id) {
  for (const Step& step : test_case.steps) {
    const auto row = std::ranges::find(step.ids, row_id) - step.ids.begin();
    if (row == std::ssize(step.ids)) continue;
    const int rank = ignorer.emptied_among(static_cast<int>(step.rows.size()));
    if (rank < 0 || step.rows[rank] == std::ssize(step.ids)) return {.keeps_last = row == 0};
    const int first = first_row(step.rows, rank);
    return {.is_emptied = row >= first && row < first + step.rows[rank],
            .keeps_last = row == (first == 0 ? step.rows[rank] : 0)};
  }
  return {};
}

std::vector<bool> piece_as_mask(const Input& input, const Case& test_case, int rank) {
  const Shape shape = item_shape(input, test_case);
  std::vector<bool> held(elements_of(shape), rank >= 0);
  for (const Split& split : rank < 0 ? std::vector<Split>() : splits_of(input.sharding, shape)) {
    const std::vector<Stretch> own = held_by(split, mesh_of(test_case), rank);
    const std::int64_t stride = elements_of(std::span(shape).subspan(split.dim + 1));
    for (std::int64_t i = 0; i < std::ssize(held); ++i) {
      const std::int64_t index = i / stride % split.size;
      held[i] = held[i] && std::ranges::any_of(own, [&](const Stretch& each) {
                  return index >= each.first && index < each.first + each.count;
                });
    }
  }
  return held;
}

}  // namespace

void ignore_some(const Input& input, const Case& test_case, int row_id,
                 std::vector<double>& numbers) {
  const Ignorer ignorer(input, test_case);
  const auto ignored = static_cast<double>(input.ignore.value());
  if (input.is_split()) {
    const RowFate fate = fate_of_row(ignorer, test_case, row_id);
    for (std::int64_t i = 0; i < std::ssize(numbers) - (fate.keeps_last ? 1 : 0); ++i) {
      if (fate.is_emptied || ignorer.ignores(row_id, i)) numbers[i] = ignored;
    }
    return;
  }
  std::vector<bool> emptied =
      piece_as_mask(input, test_case, ignorer.emptied_among(test_case.world_size()));
  if (std::ranges::count(emptied, false) == 0) emptied.flip();
  const auto kept = std::find(emptied.rbegin(), emptied.rend(), false).base() - emptied.begin() - 1;
  const Shape shape = item_shape(input, test_case);
  const std::int64_t width = shape.empty() ? 1 : std::ssize(numbers) / shape.front();
  for (std::int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (i != kept && (emptied[i] || ignorer.ignores(i / width, i % width))) numbers[i] = ignored;
  }
}

}  // namespace rankcheck
