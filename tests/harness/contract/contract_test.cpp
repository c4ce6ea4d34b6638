#include "harness/contract/contract.h"
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>
#include "harness/base/random.h"
#include "harness/case/array.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

using testing::ElementsAre;

Array counting(const Shape& shape) {
  Array array = zeros(shape);
  std::iota(array.data.begin(), array.data.end(), 1);
  return array;
}

std::vector<const Array*> pointers_to(const std::vector<Array>& pieces) {
  std::vector<const Array*> pointers;
  pointers.reserve(pieces.size());
  for (const Array& piece : pieces) pointers.push_back(&piece);
  return pointers;
}

// Axis i may split dim i, unevenly and with empty pieces.
Placement any_placement(Random& random, int dim, int ranks, std::int64_t& size) {
  const std::uint64_t kind = random.below(3);
  if (kind < 2) return kind == 0 ? Placement(Replicated()) : Partial();
  Split split{.dim = dim, .sizes = std::vector<std::int64_t>(ranks)};
  std::ranges::generate(split.sizes, [&] { return random.below(3); });
  ++split.sizes[random.below(ranks)];
  size = std::reduce(split.sizes.begin(), split.sizes.end());
  return split;
}

TEST(Mesh, AssemblingThePiecesGivesTheWholeOnceForEachReplica) {
  Random random(1);
  for (int turn = 0; turn < 500; ++turn) {
    Mesh mesh(1 + random.below(3));
    Placements placements;
    Shape shape{2, 3, 2};
    std::size_t replicas = 1;
    for (int axis = 0; axis < std::ssize(mesh); ++axis) {
      mesh[axis].size = 1 + static_cast<int>(random.below(3));
      const int dim = (axis + turn) % 3;
      placements.push_back(any_placement(random, dim, mesh[axis].size, shape[dim]));
      if (std::holds_alternative<Replicated>(placements.back())) replicas *= mesh[axis].size;
    }
    const Array whole = counting(shape);
    std::vector<Array> pieces(size_of(mesh));
    for (int rank = 0; rank < size_of(mesh); ++rank)
      pieces[rank] = piece_of(whole, mesh, placements, rank);
    const std::vector<Replica> assembled = assemble(pointers_to(pieces), mesh, placements);
    ASSERT_EQ(assembled.size(), replicas) << turn;
    for (const Replica& each : assembled) ASSERT_EQ(each.value, whole) << turn;
  }
}

TEST(Mesh, AdjacentRanksDifferAlongTheLastAxis) {
  const Mesh mesh{{"dp", 2}, {"tp", 2}};
  const Placements placements{Split{0, {1, 1}}, Split{1, {1, 2}}};
  EXPECT_THAT(piece_of(counting({2, 3}), mesh, placements, 1).data, ElementsAre(2, 3));
  EXPECT_THAT(piece_of(counting({2, 3}), mesh, placements, 2).data, ElementsAre(4));
}

TEST(Contract, GradientsAreThoseThatDdpWouldGive) {
  Subject subject = built_in("clip/local");
  subject.declaration.scales = {{"t*", "2"}, {"text", "1/W"}};
  const Plan plan = make_plan(subject, {});
  const Case test_case = case_of(plan, {1, 2, 0, 1});
  const Contract contract(plan, test_case, Side::subject);
  EXPECT_TRUE(contract.gradient_rule("image", false, 0).is_split());
  EXPECT_EQ(contract.gradient_rule("image", false, 0).divisor, 4);
  EXPECT_EQ(contract.gradient_rule("text", false, 0).divisor, 1);
  EXPECT_TRUE(contract.gradient_rule("scale", false, 0).is_partial());
  EXPECT_EQ(contract.gradient_rule("tower.weight", true, 0).divisor, 2);
  EXPECT_FALSE(contract.gradient_rule("tower.weight", true, 0).is_partial());
  EXPECT_EQ(Contract(plan, test_case, Side::reference).gradient_rule("text", false, 0).divisor, 1);
}

TEST(Contract, AReferenceHoldsTheRowsOfOneSubgroup) {
  const Plan plan = plan_of("syncbn/welford");
  Case test_case = case_of(plan, {1, 2, 3, 4});
  test_case.group_size = 2;
  const Contract contract(plan, test_case, Side::reference);
  const Batch batch = make_batch(plan.signature(), test_case);
  EXPECT_THAT(contract.rows_of(1, 0), ElementsAre(3, 4));
  EXPECT_EQ(contract.input_of(1, plan.signature().inputs.front(), batch, 0),
            slice_rows(batch.steps.front().inputs.at("x"), 3, 7));
}

}  // namespace

}  // namespace rankcheck
