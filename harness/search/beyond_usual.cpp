#include "harness/search/beyond_usual.h"

#include <algorithm>

#include "harness/case/edit.h"
#include "harness/case/shape.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {
namespace {

constexpr int kDirections = 3;
constexpr int kFirstPeriod = 16;
constexpr int kFirstRounds = 4;
constexpr int kFirstCases = kFirstPeriod * kDirections * kFirstRounds;
// Such a case costs as much as ten others, so a long search has fewer.
constexpr int kLaterPeriod = 128;
// Code that works in blocks takes 32 or 64 rows at a time, and bfloat16 counts no further than 256.
constexpr int kManyRowsOnARank = 65;
constexpr int kManyRows = 257;
// Usual cases soon reach so many steps. A larger limit that is declared, they may never reach.
constexpr int kFewSteps = 3;

int between(Random& random, int low, int high) {
  return low + static_cast<int>(random.below(high - low + 1));
}

// False if no mesh has so many ranks.
bool reshape(const Space& space, Random& random, Case& test_case, int steps, int ranks, int rows) {
  const std::vector<Mesh> meshes = meshes_of(space, ranks);
  if (meshes.empty()) return false;
  set_mesh(test_case, meshes[random.at("mesh").below(meshes.size())]);
  test_case.steps.assign(steps, {.rows = std::vector(test_case.size_of_axis(kDataAxis), rows)});
  test_case.group_size = test_case.node_size = 0;
  number_rows(test_case);
  return true;
}

bool add_ranks(const Space& space, Random& random, Case& test_case) {
  if (space.world_sizes.back() <= space.usual_ranks) return false;
  return reshape(space, random, test_case, 1,
                 between(random, space.usual_ranks + 1, space.world_sizes.back()),
                 nearest(space.rows, between(random, 1, 3)));
}

bool add_rows(const Space& space, Random& random, Case& test_case) {
  if (space.rows.back() <= space.usual_rows) return false;
  const int ranks = nearest(space.world_sizes, between(random, 3, 4));
  const int least = std::max(kManyRowsOnARank, (kManyRows + ranks - 1) / ranks);
  return reshape(space, random, test_case, 1, ranks,
                 nearest(space.rows, between(random, least, least + 7)));
}

bool add_steps(const Space& space, Random& random, Case& test_case) {
  if (space.max_steps <= kFewSteps) return false;
  return reshape(space, random, test_case, space.max_steps,
                 nearest(space.world_sizes, between(random, 2, 3)),
                 nearest(space.rows, between(random, 2, 4)));
}

// Only by adding rows, so that the case stays as large as it was meant to be.
void make_uneven(const Space& space, Random random, Case& test_case) {
  for (Step& step : test_case.steps) {
    if (space.fixed_rows && &step != &test_case.steps.front()) {
      step.rows = test_case.rows();
      continue;
    }
    for (int& rows : step.rows) rows = nearest(space.rows, rows + between(random, 0, 2));
    // So that at least one differs.
    int& longest = step.rows[random.below(step.rows.size())];
    longest = nearest(space.rows, std::ranges::max(step.rows) + 1);
    if (space.empty && step.rows.size() > 1 && total_rows(step.rows) < kManyRows &&
        random.below(3) == 0) {
      step.rows[random.below(step.rows.size())] = 0;
    }
  }
  number_rows(test_case);
}

}  // namespace

void go_beyond_usual_if_due(const Space& space, int index, Random random, Case& test_case) {
  const int period = index < kFirstCases ? kFirstPeriod : kLaterPeriod;
  if (index % period != period - 1) return;
  const int turn = index / period;
  constexpr std::array kGrowths{add_ranks, add_rows, add_steps};
  // Late faults are the commonest of the three, so a short check too must have the steps.
  const int first = space.max_steps > kFewSteps ? kDirections - 1 : 0;
  const Case before = test_case;
  if (!kGrowths.at((first + turn) % kDirections)(space, random, test_case)) return;
  const int round = turn / kDirections;
  set_dtype(test_case, space.dtypes[round % space.dtypes.size()]);
  // Every other round, and the other way about in the next four, so that each dtype has both kinds.
  const bool uneven = space.uneven && (round + (round / kFirstRounds)) % 2 == 0;
  if (uneven) make_uneven(space, random.at("uneven"), test_case);
  // One large thing at a time, on values that leave rounding the least room.
  constexpr std::int64_t kLargestDim = 8;
  for (auto& [name, size] : test_case.dims) {
    if (size <= kLargestDim || space.dims_chosen.contains(name)) continue;
    size = std::get<std::int64_t>(nearest(space.dims.at(name), kLargestDim));
  }
  Case resized = before;
  resized.steps.front().rows.clear();  // So that the rows count as edited.
  fit_to_mesh(space, resized, test_case, !uneven);
  set_gaussian_values(test_case);
}

}  // namespace rankcheck
