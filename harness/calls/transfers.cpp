#include "harness/calls/transfers.h"

namespace rankcheck {

std::vector<Transfer> transfers_to(Meeting meeting, int receiver) {
  const Call& call = *meeting[receiver];
  if (call.outputs.empty()) return {};
  const Operation operation = call.operation;
  const bool piece_for_each =
      operation == Operation::scatter || operation == Operation::reduce_scatter ||
      operation == Operation::reduce_scatter_tensor || operation == Operation::all_to_all ||
      operation == Operation::all_to_all_single;
  const int input = piece_for_each ? receiver : 0;
  if (operation == Operation::recv || operation == Operation::broadcast ||
      operation == Operation::scatter) {
    const int sender = operation == Operation::recv ? 0 : call.peer;
    return {{.sender = sender, .input = input, .receiver = receiver, .output = 0}};
  }
  std::vector<Transfer> transfers;
  transfers.reserve(meeting.size());
  for (int sender = 0; sender < std::ssize(meeting); ++sender) {
    transfers.push_back({.sender = sender,
                         .input = input,
                         .receiver = receiver,
                         .output = is_reduction(operation) ? 0 : sender});
  }
  return transfers;
}

}  // namespace rankcheck
