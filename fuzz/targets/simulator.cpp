// Ranks make arbitrary calls. Every run must end, and end in the same way when it is repeated. One
// in which all ranks make the same collectives and wait for each must end without a failure.

#include "harness/simulator/simulator.h"

#include <ATen/ATen.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>

#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

using Tensors = std::vector<at::Tensor>;
using Work = c10::intrusive_ptr<c10d::Work>;

enum class Ending : std::uint8_t { wait, poll, later, never, overwrite, kMaxValue = overwrite };

struct Move {
  Operation operation;
  int rows;
  int peer;
  bool in_subgroup;
  bool odd_buffer;
  Ending ending;
  unsigned absent;  // A bit for each rank that leaves it out.
};

Work start(const Move& move, const Group& group, const at::Tensor& own) {
  const int peer = move.peer % group->getSize();
  Tensors one{own};
  Tensors other{at::empty_like(own)};
  at::Tensor whole = own.repeat({group->getSize(), 1});
  at::Tensor other_whole = at::empty_like(whole);
  std::vector<Tensors> each{whole.tensor_split(group->getSize())};
  Tensors other_each = other_whole.tensor_split(group->getSize());
  std::vector<std::int64_t> equal;
  switch (move.operation) {
    case Operation::all_reduce:
      return group->allreduce(one);
    case Operation::broadcast:
      return group->broadcast(one, {.rootRank = peer});
    case Operation::reduce:
      return group->reduce(one, {.rootRank = peer});
    case Operation::all_gather:
      return group->allgather(each, one);
    case Operation::all_gather_into_tensor:
      return group->all_gather_single(whole, one.front());
    case Operation::gather:
      return group->gather(each, one, {.rootRank = peer});
    case Operation::scatter:
      return group->scatter(other, each, {.rootRank = peer});
    case Operation::reduce_scatter:
      return group->reduce_scatter(other, each);
    case Operation::reduce_scatter_tensor:
      return group->reduce_scatter_single(other.front(), whole);
    case Operation::all_to_all:
      return group->alltoall(other_each, each.front());
    case Operation::all_to_all_single:
      return group->all_to_all_single(other_whole, whole, equal, equal);
    case Operation::barrier:
      return group->barrier();
    case Operation::send:
      return group->send(one, peer, 0);
    case Operation::recv:
      break;
  }
  return move.odd_buffer ? group->recvAnysource(one, 0) : group->recv(one, peer, 0);
}

void play(const std::vector<Move>& moves, int rank, int ranks) {
  std::vector<int> members;
  for (int member = rank % 2; member < ranks; member += 2) members.push_back(member);
  const Group subgroup = make_group(rank % 2 == 0 ? "even" : "odd", members);
  std::vector<Work> pending;
  for (const Move& move : moves) {
    if (((move.absent >> rank) & 1) != 0) continue;
    const at::Tensor own = move.odd_buffer && rank == 1
                               ? at::ones({2, move.rows + (move.peer % 2)}).t()
                               : at::ones({move.rows, 2});
    const Work work = start(move, move.in_subgroup ? subgroup : world_group(), own);
    if (move.ending == Ending::overwrite) own.add_(1);
    if (move.ending == Ending::poll) work->isCompleted();
    if (move.ending == Ending::wait) work->wait();
    if (move.ending != Ending::never) pending.push_back(work);
  }
  for (const Work& work : pending) work->wait();
}

std::string failure_of(const std::vector<Move>& moves, int ranks, int schedule, bool eager) {
  Simulator simulator(ranks, schedule, eager);
  simulator.run([&](int rank) {
    try {
      play(moves, rank, ranks);
    } catch (const std::exception&) {
      simulator.fail(incomplete_run(Raised()));
    }
  });
  const std::optional<Failure>& failure = simulator.failure();
  return failure ? describe(*failure) + detail_of(*failure) : "";
}

}  // namespace
}  // namespace rankcheck

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankcheck;
  FuzzedDataProvider bytes(data, size);
  const auto up_to = [&](int most) { return bytes.ConsumeIntegralInRange(0, most); };
  const int ranks = 1 + up_to(4);
  const int schedule = up_to(255);
  const bool eager = bytes.ConsumeBool();
  std::vector<Move> moves;
  bool is_lawful = true;
  while (bytes.remaining_bytes() > 0) {
    const Move& move = moves.emplace_back(
        Move{.operation = static_cast<Operation>(up_to(static_cast<int>(Operation::recv))),
             .rows = up_to(3),
             .peer = up_to(4),
             .in_subgroup = bytes.ConsumeBool(),
             .odd_buffer = up_to(3) == 3,
             .ending = bytes.ConsumeEnum<Ending>(),
             .absent = bytes.ConsumeBool() ? static_cast<unsigned>(up_to(31)) : 0});
    is_lawful = is_lawful && !is_point_to_point(move.operation) && !move.odd_buffer &&
                move.ending != Ending::overwrite && move.absent == 0;
  }
  const std::string failure = failure_of(moves, ranks, schedule, eager);
  if (is_lawful && !failure.empty()) std::abort();
  if (failure != failure_of(moves, ranks, schedule, eager)) std::abort();
  return 0;
}
