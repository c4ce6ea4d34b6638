#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include "harness/record/call_summary.h"
#include "harness/record/quantity_key.h"

namespace rankcheck {

// What was seen when a property did not hold. harness/report/words puts it into words.

struct Frame {
  SourcePlace place;
  std::string function;
  std::string code;       // The text of its line.
  bool is_users = false;  // Not PyTorch's.
};

struct Raised {
  int rank = 0;
  std::string type;
  std::string message;
  std::vector<Frame> frames;  // The innermost last.
  std::string traceback;      // As its language prints them.
  // The device is of no further use to this process, as after a device-side assert.
  bool loses_device = false;
};

// A real backend rejects a call that the simulator allows.
struct Refused {
  int rank = 0;
  std::string backend;
  CallSummary call;
  std::string error;
};

// The backend that the simulator stands for might never complete a call.
struct MayHang {
  int rank = 0;
  std::string backend;
  CallSummary call;
  std::string reason;
};

struct Crashed {
  int rank = 0;
  int signal = 0;  // 0 if it ended itself, with `status`.
  int status = 0;
  std::string output;
};

// The process of a real rank has gone, or was never there.
struct LostRank {
  std::optional<int> rank;
  std::string output;
};

struct Hung {
  int rank = 0;
  double seconds = 0;
  std::string output;
};

struct CallsDiffer {
  enum class In : std::uint8_t { steps, groups, operations, roots, reductions };

  int rank = 0;
  int other_rank = 0;
  In difference = In::steps;
};

struct BuffersDiffer {
  Operation operation = Operation::barrier;
  int sender = 0;
  int receiver = 0;
  BufferSummary sent;
  BufferSummary received;
  bool in_strides_alone = false;
};

struct NeverJoined {};

struct ChangedBeforeWait {
  int rank = 0;
  CallSummary call;
};

// A tensor is not the reference's.
struct Mismatch {
  enum class How : std::uint8_t { missing, shape, not_finite, beyond_rounding };

  QuantityKey key;
  How how = How::beyond_rounding;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> expected_shape;
  double error = 0;
  double size = 0;
  double tolerance = 0;
};

struct WrongSlope {
  double predicted = 0;
  double measured = 0;
};

struct WrongPairs {};

// State that started equal on two ranks no longer is.
struct Drift {
  QuantityKey key;
  int rank = 0;
  int other_rank = 0;
  double difference = 0;
};

struct InputOverwritten {
  int rank = 0;
};

// Two runs of one case differ: in a tensor, or else in what is set here.
struct RunsDiffer {
  std::optional<QuantityKey> tensor;
  bool in_completing = false;
};

using Evidence = std::variant<NeverJoined, Raised, Refused, Crashed, LostRank, Hung, CallsDiffer,
                              BuffersDiffer, ChangedBeforeWait, MayHang, Mismatch, WrongSlope,
                              WrongPairs, InputOverwritten, RunsDiffer, Drift>;

// The two properties that need nothing but the subject's own run.
inline const std::string kCompletes = "completes";
inline const std::string kCollectives = "collectives";

inline bool is_about_the_run(const std::string& property) {
  return property == kCompletes || property == kCollectives;
}

// One property that does not hold on one case.
struct Failure {
  Evidence evidence;
  std::string property;
  std::string tensor;
  int step = 0;
  std::vector<RankCalls> trace;

  template <typename Seen>
  [[nodiscard]] const Seen* as() const {
    return std::get_if<Seen>(&evidence);
  }
  template <typename... Seen>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<Seen>(evidence) || ...);
  }

  // The cause, where the run itself shows it. Otherwise it is empty, and experiments find it.
  [[nodiscard]] std::string shown_cause() const;
  [[nodiscard]] bool is_exception() const { return is<Raised, Refused>(); }
  [[nodiscard]] bool is_death() const { return is<Crashed, LostRank, Hung>(); }
  [[nodiscard]] bool loses_device() const { return is<Raised>() && as<Raised>()->loses_device; }
  // As far as two cases of different sizes can show.
  [[nodiscard]] bool same_fault_as(const Failure& other) const;
};

inline bool is_about_the_run(const Failure& failure) {
  return is_about_the_run(failure.property);
}

inline Failure incomplete_run(Evidence evidence, int step = 0) {
  return {.evidence = std::move(evidence), .property = kCompletes, .step = step};
}

}  // namespace rankcheck
