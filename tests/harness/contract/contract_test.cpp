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

std::vector<const SharedArray*> pointers_to(const std::vector<SharedArray>& pieces) {
  std::vector<const SharedArray*> pointers;
  pointers.reserve(pieces.size());
  for (const SharedArray& piece : pieces) pointers.push_back(&piece);
  return pointers;
}

TEST(Mesh, AssemblingThePiecesGivesTheWholeOnceForEachReplica) {
  Random random(1);
  for (int turn = 0; turn < 500; ++turn) {
    // Each axis splits some dim, unevenly and with empty pieces; or is partial; or is neither.
    Mesh mesh;
    Placement placement;
    const Shape shape{1 + (turn % 7), 3, 1 + (turn % 4)};
    std::map<int, Axes> axes_of_dim;
    std::size_t replicas = 1;
    double parts = 1;
    for (const std::string axis : {"a", "b", "c"}) {
      const int size = mesh.emplace_back(axis, 1 + random.below(3)).second;
      const auto kind = static_cast<int>(random.below(5));
      if (kind < 3) axes_of_dim[kind].push_back(axis);
      if (kind == 3) replicas *= size;
      if (kind == 4) parts *= size;
      if (kind == 4) placement.partial.push_back(axis);
    }
    for (const auto& [dim, axes] : axes_of_dim) {
      placement.splits.push_back({.dim = dim, .axes = axes, .size = shape[dim]});
    }
    Array whole = counting(shape);
    std::vector<SharedArray> pieces(size_of(mesh));
    for (int rank = 0; rank < size_of(mesh); ++rank) {
      pieces[rank] = piece_of(whole, mesh, placement, rank);
    }
    const std::vector<Replica> assembled = assemble(pointers_to(pieces), mesh, placement);
    scale(whole, parts);
    ASSERT_EQ(assembled.size(), replicas) << turn;
    for (const Replica& each : assembled) ASSERT_EQ(*each.value, whole) << turn;
  }
}

TEST(Mesh, AdjacentRanksDifferAlongTheLastAxisAndPiecesAreThoseOfChunk) {
  const Mesh mesh{{"dp", 2}, {"tp", 2}};
  const Placement placement{
      .splits = {{.dim = 0, .axes = {"dp"}, .size = 2}, {.dim = 1, .axes = {"tp"}, .size = 3}}};
  EXPECT_THAT(piece_of(counting({2, 3}), mesh, placement, 1).data, ElementsAre(3));
  EXPECT_THAT(piece_of(counting({2, 3}), mesh, placement, 2).data, ElementsAre(4, 5));
}

TEST(Mesh, ZigzagGivesEachRankAnEarlyAndALateChunk) {
  const Mesh mesh{{"cp", 2}};
  const Placement placement{.splits = {{.axes = {"cp"}, .size = 8, .zigzag = "cp"}}};
  const std::vector<SharedArray> pieces{piece_of(counting({8}), mesh, placement, 0),
                                        piece_of(counting({8}), mesh, placement, 1)};
  EXPECT_THAT(pieces[0]->data, ElementsAre(1, 2, 7, 8));
  EXPECT_THAT(pieces[1]->data, ElementsAre(3, 4, 5, 6));
  EXPECT_EQ(*assemble(pointers_to(pieces), mesh, placement).at(0).value, counting({8}));
}

TEST(Contract, GradientsAreThoseThatDdpWouldGive) {
  Subject subject = built_in("clip/local");
  subject.declaration.scales = {{"t*", "2"}, {"text", "1/W"}};
  const Plan plan = make_plan(subject, {});
  const Case test_case = case_of(plan, {1, 2, 0, 1});
  const Contract contract(plan, test_case, Side::subject);
  const Batch batch = make_batch(plan.signature(), test_case);
  EXPECT_TRUE(contract.gradient_rule("image", false, batch, 0).is_split());
  EXPECT_EQ(contract.gradient_rule("image", false, batch, 0).divisor, 4);
  EXPECT_EQ(contract.gradient_rule("text", false, batch, 0).divisor, 1);
  EXPECT_TRUE(contract.gradient_rule("scale", false, batch, 0).is_partial());
  EXPECT_EQ(contract.gradient_rule("tower.weight", true, batch, 0).divisor, 2);
  EXPECT_FALSE(contract.gradient_rule("tower.weight", true, batch, 0).is_partial());
  EXPECT_EQ(
      Contract(plan, test_case, Side::reference).gradient_rule("text", false, batch, 0).divisor, 1);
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
