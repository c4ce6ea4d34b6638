#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <concepts>
#include <map>
#include <memory>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "rankcheck/declaration.h"

namespace rankcheck {

using Group = c10::intrusive_ptr<c10d::ProcessGroup>;
using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

class DataParallel;

// What one rank is given. A reference gets the same, with the whole batch as its rows.
class Rank {
 public:
  Group world;
  Group group;  // The rank's subgroup, or the world.
  int rank = 0;
  int world_size = 1;
  at::ScalarType dtype = at::kDouble;
  at::ScalarType parameter_dtype = at::kDouble;
  at::Device device = at::kCPU;
  const Case* test_case = nullptr;

  // These describe the current step; while the subject is built, the first.
  int rows = 0;
  bool training = true;
  std::vector<int> shards;  // The rows of each rank whose data this one holds.
  std::map<std::string, at::Tensor> tensors;
  std::map<std::string, std::shared_ptr<DataParallel>> models;

  int reading = 0;  // For a reference. See Signature::readings.
  // The mesh that this rank is on, outermost first. A reference's sizes are 1.
  std::vector<std::pair<std::string, int>> mesh;
  bool has_bare_models = false;  // For a reference: leave `parallelize` out.

  // These throw UsageError for a name that the signature lacks.
  [[nodiscard]] const at::Tensor& tensor(const std::string& name) const;
  [[nodiscard]] DataParallel& model(const std::string& name) const;
  [[nodiscard]] const Option& option(const std::string& name) const;
  [[nodiscard]] double number(const std::string& name) const;
  [[nodiscard]] bool flag(const std::string& name) const { return number(name) != 0; }
  [[nodiscard]] std::int64_t dim(const std::string& name) const;
  // The ranks that differ from this one along these axes alone.
  [[nodiscard]] Group along(const std::vector<std::string>& axes) const;
  [[nodiscard]] Group axis(const std::string& name) const { return along({name}); }
  // The same as a list of world ranks.
  [[nodiscard]] std::vector<int> ranks_along(const std::vector<std::string>& axes) const;
};

struct State {
  NamedTensors parameters;
  NamedTensors buffers;
  NamedTensors synced_parameters;  // Inside DDP, so each rank must hold the averaged gradient.
  std::vector<std::string> local_buffers;  // Those that are each rank's own by design.
  // An optimizer's, each named "<parameter>.<key>". It is compared, and set at each step's start.
  NamedTensors optimizer;
};

// A subject or a reference on one rank, for the length of one case.
class Instance {
 public:
  virtual ~Instance() = default;

  // Returns the terms of the loss, or the output. A single result has an empty name.
  virtual NamedTensors step(const Rank& rank) = 0;
  virtual State state() { return {}; }
  virtual void backward(const std::vector<at::Tensor>& roots,
                        const std::vector<at::Tensor>& gradients);
};

inline NamedTensors as_terms(at::Tensor result) {
  return {{"", std::move(result)}};
}

inline NamedTensors as_terms(NamedTensors terms) {
  return terms;
}

// A factory for a function of `const Rank&` that returns a tensor or named terms.
template <std::invocable<const Rank&> Function>
Factory stateless(Function function) {
  struct Call final : Instance {
    explicit Call(Function callable) : function(std::move(callable)) {}
    NamedTensors step(const Rank& rank) override { return as_terms(function(rank)); }
    Function function;
  };
  return {.build = [function = std::move(function)](const Rank&) {
    return std::make_shared<Call>(function);
  }};
}

// A factory for a class that is constructed from `const Rank&` and then `arguments`.
template <std::derived_from<Instance> Class, typename... Arguments>
Factory stateful(const Arguments&... arguments) {
  return {.build = [=](const Rank& rank) { return std::make_shared<Class>(rank, arguments...); },
          .stateful = true};
}

// Submits a mask or a statistic for comparison with the reference's of the same name.
void expose(const std::string& name, const at::Tensor& tensor);

// For a subject that takes its own steps, just before it does: submits these parameters' gradients
// for comparison. If `may_replace`, a gradient that is nearly the reference's then becomes exactly
// that, so that the step cannot amplify rounding. That needs a step that does not communicate.
void before_optimizer_step(const std::vector<at::Tensor>& parameters, bool may_replace = true);

// The subgroup of these world ranks. Every rank must create the same groups in the same order.
// Null on a rank that is not a member.
Group new_group(const std::vector<int>& members);

// While one is alive, reports place the thread's collectives at its source line.
class CallSite {
 public:
  explicit CallSite(std::source_location location = std::source_location::current());
  ~CallSite();
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;

  static const CallSite* innermost();
  [[nodiscard]] const std::source_location& location() const { return location_; }

 private:
  std::source_location location_;
  const CallSite* outer_;
};

}  // namespace rankcheck

#define RANKCHECK_JOIN_TOKENS(a, b) a##b
#define RANKCHECK_JOIN(a, b) RANKCHECK_JOIN_TOKENS(a, b)

// RANKCHECK_SUBJECT("my_loss", {.family = "clip"}, rankcheck::stateless(my_loss));
#define RANKCHECK_SUBJECT(...)                                                         \
  [[maybe_unused]] static const bool RANKCHECK_JOIN(rankcheck_subject_, __COUNTER__) = \
      ::rankcheck::register_subject({__VA_ARGS__})
