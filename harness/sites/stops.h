#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "harness/record/run.h"
#include "harness/sites/site.h"

namespace rankcheck {

// Finds where one step of one rank reads a tensor that has gradient without carrying any back: by
// detach, .data, .item() or a plain collective, or under no_grad. It follows what becomes of each
// such value. In another run it can hold them, so that the loss changes only as autograd thinks.
class StopTap final : public Tap {
 public:
  // With `held` it traces nothing, and gives those values.
  StopTap(const std::vector<std::string>& declared, const std::map<int, Array>* held)
      : declared_(declared), held_(held) {}

  // For tensors that no op of the step makes.
  void know(const at::Tensor& tensor);
  [[nodiscard]] const std::vector<Stop>& stops() const { return stops_; }

  void on_op(TappedOp& op) override;

 private:
  // What one storage holds. It keeps its tensors, so that its address stays its own.
  struct Contents {
    std::vector<at::Tensor> tensors;
    std::set<int> stops;  // Those that its values come from.
    std::set<int> copied_stops;
    // The same two, for what has come out of a collective since.
    std::set<int> remote_stops;
    std::set<int> sent_stops;

    void add(const Contents& source, bool is_copy);
  };

  Contents* contents_of(const at::Tensor& tensor);
  bool has_gradient_behind(const at::Tensor& tensor);
  at::Tensor stopped(const at::Tensor& tensor, const TappedOp& op);
  void describe(Stop& stop, const TappedOp& op);
  bool is_inside_declared(const TappedOp& op, std::string& function);

  void on_view(TappedOp& op, bool can_stop);
  void on_collective(TappedOp& op, bool can_stop);
  void on_computation(TappedOp& op, bool can_stop);
  void stop_reads(c10::IValue& argument, const TappedOp& op, bool carries_gradient);
  Contents sources_of(std::span<const c10::IValue> values);
  void leave_torch(const Contents& sources);
  void add_what_has_come_back(const at::Tensor& sent, Contents& sources);
  void use_remotely(const Contents& sources);

  const std::vector<std::string>& declared_;
  const std::map<int, Array>* held_;
  std::vector<Stop> stops_;
  std::unordered_map<const c10::StorageImpl*, Contents> storages_;
  std::map<std::uint64_t, SourcePlace> places_;
  std::vector<std::pair<double, std::set<int>>> numbers_outside_;
};

}  // namespace rankcheck
