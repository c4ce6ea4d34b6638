#include "harness/places/probes/editor.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/calls/backend.h"
#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/case/mesh.h"
#include "harness/mutation/inject/call_operators.h"
#include "harness/places/probes/exchanges.h"
#include "harness/places/probes/op_changes.h"
#include "harness/places/probes/routes.h"
#include "harness/sites/site.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

using enum Change::Kind;

ChangedCall with_contiguous_buffers(Call call) {
  const std::vector<at::Tensor> outputs = call.outputs;
  for (std::vector<at::Tensor>* buffers : {&call.inputs, &call.outputs}) {
    for (at::Tensor& buffer : *buffers) buffer = buffer.contiguous();
  }
  call.whole_input = call.whole_output = at::Tensor();
  const std::vector<at::Tensor> copies = call.outputs;
  return {.call = std::move(call), .when_done = [=] {
            for (std::size_t i = 0; i < copies.size(); ++i) outputs[i].copy_(copies[i]);
          }};
}

// The lists of other calls are as long as their group.
bool fits_any_group(const Call& call) {
  return call.operation == Operation::all_reduce;
}

ChangedCall changed_call(const Change& change, Call call) {
  const RankContext& context = RankContext::current();
  if (change.kind == no_call) return {};
  if (change.kind == contiguous_buffers) return with_contiguous_buffers(std::move(call));
  if (change.kind == sum_for_average) call.reduce_op = c10d::ReduceOp::SUM;
  if (change.kind == average_for_sum) call.reduce_op = c10d::ReduceOp::AVG;
  if (change.kind == largest_for_sum) call.reduce_op = c10d::ReduceOp::MAX;
  if (change.kind == other_axis) {
    call.group = std::make_shared<const GroupSpec>(
        spec_of(group_of(ranks_along(context.mesh, {change.axis}, context.rank))));
    call.group_rank = current_rank_in(*call.group);
  }
  return {.call = std::move(call)};
}

class Editor final : public RankInstrument {
 public:
  explicit Editor(const Repair& repair) : repair_(repair) {
    if (std::ranges::any_of(repair, &Change::restores_gradient)) {
      routes_.emplace(std::ranges::any_of(repair, &Change::passes_later_stops));
    }
  }

  void on_leaf(const std::string& name, const at::Tensor& tensor) override {
    RankInstrument::on_leaf(name, tensor);
    if (!routes_) return;
    const int step = RankContext::current().step;
    if (std::exchange(step_, step) != step) routes_->clear();
    routes_->know(tensor);
  }

  void on_result(const std::string& name, at::Tensor& tensor) override {
    RankInstrument::on_result(name, tensor);
    if (routes_) tensor = routes_->joined(tensor);
  }

  void on_op(TappedOp& op) override {
    const bool is_wanted =
        op.is_collective() ||
        std::ranges::any_of(repair_, [&](const auto& each) { return each.op == op.name(); });
    const std::optional<Site> site = is_wanted ? sites_.find(op) : std::nullopt;
    Repair here;
    std::ranges::copy_if(repair_, std::back_inserter(here),
                         [&](const Change& change) { return site && change.site == site->key; });
    if (op.is_collective()) {
      on_collective(op, std::move(here));
      if (site) sites_.remember(*site);
    } else {
      on_other_op(op, here);
    }
  }

  std::shared_ptr<Request> post(Call call, Transport& transport) override {
    // The changes are made to what the code itself posts, be that a mutant's doing.
    Passing passing(*this, transport);
    return RankInstrument::post(std::move(call), passing);
  }

 private:
  class Passing final : public Transport {
   public:
    Passing(Editor& editor, Transport& onward) : editor_(editor), onward_(onward) {}
    std::shared_ptr<Request> post(Call call) override {
      return editor_.post_with_changes(std::move(call), onward_);
    }

   private:
    Editor& editor_;
    Transport& onward_;
  };

  static bool has_kind(const Repair& changes, Change::Kind kind) {
    return std::ranges::find(changes, kind, &Change::kind) != changes.end();
  }

  std::shared_ptr<Request> post_with_changes(Call call, Transport& transport) {
    if (!of_collective_) return transport.post(std::move(call));
    ChangedCall changed{.call = std::move(call)};
    for (const Change& change : *of_collective_) {
      const PlainOps plain;
      if (changed.call && !changed.when_done) changed = changed_call(change, *changed.call);
    }
    if (changed.call && routes_) posted_.push_back(*changed.call);
    std::shared_ptr<Request> request = post_changed(std::move(changed), transport);
    if (has_kind(*of_collective_, wait_at_once)) request->wait();
    return request;
  }

  void on_collective(TappedOp& op, Repair here) {
    const bool keeps_own = has_kind(here, own_backward);
    const bool joins = keeps_own || has_kind(here, true_backward);
    if (routes_) for_each_tensor(op.arguments(), [&](const auto& each) { routes_->know(each); });
    of_collective_ = std::move(here);
    const auto forget = c10::make_scope_exit([&] { of_collective_.reset(); });
    op.run();
    for (const Call& call : std::exchange(posted_, {})) {
      if (in_backward()) continue;
      if (joins && has_known_backward(call)) {
        routes_->join(call, keeps_own);
      } else {
        routes_->overwrite_outputs(call);
      }
    }
  }

  void on_other_op(TappedOp& op, const Repair& here) {
    std::vector<c10::IValue> values;
    if (!here.empty()) values.assign(op.arguments().begin(), op.arguments().end());
    for (const Change& change : here) change_arguments(change, arguments_of(op, op.arguments()));
    if (routes_ && !in_backward()) {
      routes_->follow(op, has_kind(here, keep_gradient));
    } else {
      op.run();
    }
    for (const Change& change : here) change_result(change, op, arguments_of(op, values));
  }

  const Repair& repair_;
  SiteFinder sites_{false};
  std::optional<Routes> routes_;
  int step_ = 0;
  std::optional<Repair> of_collective_;  // That is being made.
  std::vector<Call> posted_;             // By that.
};

}  // namespace

std::unique_ptr<RankInstrument> make_editor(const Repair& repair) {
  return std::make_unique<Editor>(repair);
}

std::set<Change::Kind> kinds_that_fit(const Call& call) {
  std::set<Change::Kind> kinds{wait_at_once};
  const auto is_strided = [](const at::Tensor& buffer) { return !buffer.is_contiguous(); };
  if (std::ranges::any_of(call.inputs, is_strided) ||
      std::ranges::any_of(call.outputs, is_strided)) {
    kinds.insert(contiguous_buffers);
  }
  if (is_reduction(call.operation) && has_known_backward(call)) {
    kinds.insert({sum_for_average, average_for_sum, largest_for_sum});
  }
  if (fits_any_group(call)) kinds.insert({no_call, other_axis});
  if (has_known_backward(call) && !in_backward()) {
    kinds.insert(true_backward);
    if (call.inputs.size() == 1) kinds.insert(own_backward);
  }
  return kinds;
}

}  // namespace rankcheck
