#pragma once

#include <cstdint>
#include <memory>
#include "harness/calls/rank_context.h"
#include "harness/rank/role.h"
#include "rankcheck/subject.h"

namespace rankcheck {

// A subject or a reference, built for the thread's current rank, with its models and its state.
class Implementation {
 public:
  // Adds the models to `rank`, and notes in `record` which state is synced and which is private.
  Implementation(const Role& role, Rank& rank, RankRecord& record);

  [[nodiscard]] Instance& instance() const { return *instance_; }

  struct Tensors {
    NamedTensors parameters;  // Its own, and then its models'.
    NamedTensors buffers;
    NamedTensors optimizer;
  };
  [[nodiscard]] Tensors tensors() const;

 private:
  // Keeps the host known to the context for as long as anything that it hosts lives.
  class Hosting {
   public:
    explicit Hosting(std::shared_ptr<RankHost> host);
    ~Hosting();
    Hosting(const Hosting&) = delete;
    Hosting& operator=(const Hosting&) = delete;

   private:
    std::shared_ptr<RankHost> host_;
  };

  void build_models();
  void seed(std::uint64_t value, bool host_too) const;
  [[nodiscard]] State state() const;
  void load_state(RankRecord& record) const;
  void load(const std::string& name, const at::Tensor& tensor, const SharedArrays& start,
            bool overwrites, RankRecord& record) const;
  void check_layouts(const State& state) const;

  const Role& role_;
  Rank& rank_;
  Hosting hosting_;
  std::shared_ptr<Instance> instance_;
};

}  // namespace rankcheck
