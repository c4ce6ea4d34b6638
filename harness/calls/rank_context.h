#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "harness/calls/instrument.h"
#include "harness/calls/call.h"
#include "rankcheck/source_place.h"

namespace rankcheck {

// Gives a rank its own share of another language's process-wide state, for as long as it lives.
class RankHost {
 public:
  virtual ~RankHost() = default;
  virtual void seed(std::uint32_t value) = 0;
  // Calls `wait`, during which other ranks run.
  virtual void while_others_run(const std::function<void()>& wait) = 0;
  // "at loss.py:12", or empty if the user's code is not on the stack.
  virtual std::string location() = 0;

  // The innermost instruction of the subject's own code: a number that is the same in every
  // process, or 0 if there is none; and where it is.
  virtual std::uint64_t code_point() = 0;
  virtual SourcePlace code_place() = 0;
};

// An exception of a subject, in terms that outlive its language's runtime state.
class SubjectError : public std::runtime_error {
 public:
  SubjectError(const std::string& type, const std::string& message, std::string traceback = "")
      : std::runtime_error(message.empty() ? type : type + ": " + message),
        type_(type),
        traceback_(std::move(traceback)) {}

  [[nodiscard]] const std::string& type() const { return type_; }
  [[nodiscard]] const std::string& traceback() const { return traceback_; }

 private:
  std::string type_;
  std::string traceback_;
};

// The rank that a thread is playing. It becomes the thread's current one while it lives.
class RankContext {
 public:
  using Draws = std::map<std::int64_t, std::vector<double>>;

  RankContext(Transport& carrier, int own_rank, int ranks);
  ~RankContext();
  RankContext(const RankContext&) = delete;
  RankContext& operator=(const RankContext&) = delete;

  // Throws UsageError on a thread that is no rank.
  static RankContext& current();

  [[nodiscard]] Identity identity() const {
    return instrument != nullptr && harness_activity.empty() ? instrument->identity() : Identity::actual;
  }

  Transport& transport;
  const int rank;
  const int world_size;
  at::Device device = at::kCPU;
  RankHost* host = nullptr;
  RankInstrument* instrument = nullptr;
  int step = 0;
  int groups_made = 0;
  int calls = 0;
  int waits_in_backward = 0;
  std::string harness_activity;  // While set, calls are the harness's and not the subject's.

  std::map<std::string, at::Tensor> exposed;
  Draws draws;
  bool replays_draws = false;
};

// Whether the thread is in a backward pass.
bool in_backward();

}  // namespace rankcheck
