#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include "harness/cluster/needs_message.h"
#include "harness/cluster/outline.h"
#include "harness/record/serial.h"
#include "harness/world/play.h"

namespace rankcheck {

// The messages between a worker and ranks in other processes. Outside a free run, only one rank
// computes at a time, and all others wait for an order.

// From a rank that has just connected, and the reply once all have.
struct Hello {
  int rank = 0;
  int process = 0;
  int store_port = 0;  // Rank 0's.
};
struct Welcome {
  int store_port = 0;
};

// Play this rank of a case. It ends with the rank's Played.
struct Play {
  std::string subject;
  std::string target;
  Part part = Part::subject;
  Case test_case;
  Batch batch;
  RunOptions options;
  Needs needs;
  bool is_free = false;  // Calls go straight to the real backend.

  // All in which a run's plan may differ from the one that the rank has.
  std::vector<std::string> skip;
  Plan::Reference reference_kind = Plan::Reference::family;
  bool has_known_wrong_value = false;
  Likeness like;
  Handling handling;

  // What the options point to. The maker's address holds only in forks.
  std::optional<std::vector<RankRecord>> draws_of;
  std::uintptr_t instrument_maker = 0;
  Packed instrument_settings;
};

// A call whose results are due.
struct Arrival {
  int id = 0;
  int source = kAnySource;
  std::vector<Packed> outputs;  // Empty for a real rank, whose backend has written them.
};

// To a Post or an Await.
struct Answer {
  std::vector<Arrival> arrivals;
  std::optional<std::string> stop;  // Give up, with this exception.
};
// The other orders can come at any time, and get an Ack.
struct Ping {};  // It shows who is frozen before anyone waits for that rank.
struct OpenGroup {
  std::vector<int> members;
};
struct CloseGroups {};
struct Carry {
  std::vector<int> members;
  std::vector<std::pair<int, int>> ids_and_peers;
};
// For calls that a forked rank has made. The Ack holds their outputs.
struct CarryCopies {
  std::vector<int> members;
  std::vector<CallOutline> calls;
  bool on_gpu = false;
};

using Order = std::variant<Play, Answer, Ping, OpenGroup, CloseGroups, Carry, CarryCopies>;

struct Post {
  CallOutline call;
  bool wants_numbers = false;  // Those of its outputs, when they arrive.
};
struct Await {
  int id = 0;
  bool blocks = true;  // Otherwise it is a poll.
  bool has_changed_inputs = false;
};
struct Ack {
  std::optional<std::string> error;
  int open_groups = 0;
  std::vector<std::vector<Packed>> outputs;
};

struct Played {
  RankReport report;
  Remarks remarks;
  Packed observations;  // The instrument's.
};
using RankMessage = std::variant<Post, Await, Played, Ack>;

RANKCHECK_MESSAGE(Batch::StepInputs, inputs, upstream, shifts, shifted_by, draws, start, gradients)
RANKCHECK_MESSAGE(Batch, steps, parameters, buffers, has_unshared_draws)
RANKCHECK_MESSAGE(Handling, drawing, is_shadowed, has_surrogates, frozen, has_raw_gradients,
                  keeps_gradients)

RANKCHECK_MESSAGE(RankReport, record, ops, failure, misuse, calls, waits_in_backward)
RANKCHECK_MESSAGE(Played, report, remarks, observations)
RANKCHECK_MESSAGE(Hello, rank, process, store_port)
RANKCHECK_MESSAGE(Welcome, store_port)
RANKCHECK_MESSAGE(Play, subject, target, part, test_case, batch, options, needs, is_free, skip,
                  reference_kind, has_known_wrong_value, like, handling, draws_of, instrument_maker,
                  instrument_settings)
RANKCHECK_MESSAGE(Arrival, id, source, outputs)
RANKCHECK_MESSAGE(Answer, arrivals, stop)
RANKCHECK_MESSAGE(CarryCopies, members, calls, on_gpu)
RANKCHECK_MESSAGE(OpenGroup, members)
RANKCHECK_MESSAGE(Carry, members, ids_and_peers)
RANKCHECK_MESSAGE(Post, call, wants_numbers)
RANKCHECK_MESSAGE(Await, id, blocks, has_changed_inputs)
RANKCHECK_MESSAGE(Ack, error, open_groups, outputs)

}  // namespace rankcheck
