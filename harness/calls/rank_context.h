#pragma once

#include <ATen/core/Tensor.h>

#include <climits>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "harness/calls/call.h"
#include "harness/calls/instrument.h"
#include "harness/calls/work.h"
#include "harness/case/likeness.h"
#include "harness/case/mesh.h"
#include "harness/record/failure.h"
#include "rankcheck/source_place.h"

namespace rankcheck {

// Gives a rank its own share of another language's process-wide state, for as long as it lives.
class RankHost {
 public:
  virtual ~RankHost() = default;
  virtual void seed(std::uint32_t value) = 0;
  // Calls `wait`, during which other ranks run.
  virtual void while_others_run(const std::function<void()>& wait) = 0;
  // Without places, if the user's code is not on the stack.
  virtual CallOrigin origin() = 0;

  // The innermost instruction of the subject's own code: a number that is the same in every
  // process, or 0 if there is none; and where it is.
  virtual std::uint64_t code_point() = 0;
  virtual SourcePlace code_place() = 0;
  // Whether the tensor would be on the CPU, if there were the GPU that the code names.
  virtual bool is_on_host(const at::Tensor& tensor) = 0;
  // For a tensor that knows its own pieces, as a DTensor does. The first is a collective, and the
  // last says whether any axis but these splits it unequally. Any other tensor is its own whole.
  virtual at::Tensor whole_of(const at::Tensor& tensor) = 0;
  virtual void assign_whole(const at::Tensor& tensor, const at::Tensor& values) = 0;
  virtual bool is_uneven_beyond(const at::Tensor& tensor, const std::vector<std::string>& axes) = 0;
  // Whether the code has started threads, which may make calls of their own.
  virtual bool has_other_threads() = 0;

  // Whether the code has drawn from its language's own generators.
  virtual bool has_drawn() = 0;
  // From now on, it notes whether the code computes outside PyTorch, where no tap sees a dtype.
  virtual void watch_for_numpy() = 0;
  virtual bool has_used_numpy() = 0;

  // See Handling::has_surrogates. `declared` is Declaration::stops, here and below.
  virtual void use_surrogates(const std::vector<std::string>& declared) = 0;
  virtual std::set<std::string> surrogates() = 0;
  // The function that is running, as Stop has it; and whether it or one of its callers is declared.
  virtual std::pair<std::string, bool> enclosing_function(
      const std::vector<std::string>& declared) = 0;
};

// An exception of a subject, in terms that outlive its language's runtime state.
class SubjectError : public std::runtime_error {
 public:
  explicit SubjectError(Raised raised)
      : std::runtime_error(raised.type + ": " + raised.message),
        raised_(std::make_shared<Raised>(std::move(raised))) {}

  [[nodiscard]] const Raised& raised() const { return *raised_; }

 private:
  std::shared_ptr<const Raised> raised_;  // Shared, so that copying cannot throw.
};

// Is told of the steps of a subject's own optimizers.
class OptimizerWatch {
 public:
  virtual ~OptimizerWatch() = default;
  // See before_optimizer_step.
  virtual void before_step(const std::vector<at::Tensor>& parameters, bool may_replace) = 0;
  // The step has made calls, so the gradients that it was given need not have been reduced yet.
  virtual void step_has_communicated() = 0;
  // In this call of the subject.
  [[nodiscard]] virtual bool has_stepped() const = 0;
};

// A rank's place among those on its machine.
struct NodePlace {
  int rank = 0;
  int size = 1;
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
  static RankContext* find();

  // For a rank that has the process to itself. Every thread then belongs to it.
  void claim_process();
  [[nodiscard]] bool has_own_process() const;

  // The next calls are issued as one: so many sends and receives, or all until end_batch().
  void begin_batch(int messages = INT_MAX);
  void end_batch() { left_in_batch_ = 0; }
  // The batch of the call that is being made, or 0.
  int take_batch() {
    if (left_in_batch_ == 0) return 0;
    --left_in_batch_;
    return batches_;
  }

  [[nodiscard]] Identity identity() const {
    return instrument != nullptr && !in_training_loop ? instrument->identity() : Identity::actual;
  }

  // As LOCAL_RANK and LOCAL_WORLD_SIZE give it. Code takes the first for the index of its GPU.
  [[nodiscard]] NodePlace announced_node() const;

  Transport& transport;
  const int rank;
  const int world_size;
  at::Device device = at::kCPU;
  NodePlace node{.rank = rank, .size = world_size};
  Mesh mesh;
  const Case* test_case = nullptr;
  const Signature* signature = nullptr;
  RankHost* host = nullptr;
  RankInstrument* instrument = nullptr;
  Transport* detour = nullptr;  // If set, calls go through it on their way to `transport`.
  int step = 0;
  Likeness like;
  bool knows_backend = false;  // It has asked for the name, and may have chosen its path by that.
  int questions = 0;           // How often it has asked a group for its rank or size.
  std::map<std::string, int> calls_by_group;
  std::set<const GroupSpec*> destroyed_groups;
  c10::intrusive_ptr<RequestWork> coalesced;  // Collects calls from startCoalescing on.
  int groups_made = 0;
  int calls = 0;
  int waits_in_backward = 0;
  bool in_training_loop = false;  // While set, calls are the harness's and not the subject's.

  OptimizerWatch* optimizer_watch = nullptr;
  std::map<std::string, at::Tensor> exposed;
  Draws draws;
  bool replays_draws = false;

 private:
  int batches_ = 0;
  int left_in_batch_ = 0;
};

// Ranks that share GPUs are told of smaller machines, so that each finds its own GPU by its rank.
NodePlace node_for_gpu(NodePlace actual, int gpu, int gpus);

// Whether the thread is in a backward pass.
bool in_backward();

}  // namespace rankcheck
