#include "harness/places/probes/editor.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/calls/backend.h"
#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/case/shape.h"
#include "harness/mutation/inject/call_operators.h"
#include "harness/places/probes/exchanges.h"
#include "harness/places/probes/routes.h"
#include "harness/sites/site.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

using enum Change::Kind;

// These changes are mutation operators too, each of which undoes itself or its opposite.
const OpOperator* operator_for(Change::Kind kind, int operand) {
  static const std::map<std::pair<Change::Kind, int>, std::string> names{
      {{sum_for_mean, 0}, "sum_for_mean"},
      {{mean_for_sum, 0}, "mean_for_sum"},
      {{invert_mask, 0}, "invert_mask"},
      {{transpose, 0}, "transpose_first"},
      {{transpose, 1}, "transpose_second"}};
  const auto name = names.find({kind, operand});
  if (name == names.end()) return nullptr;
  return &*std::ranges::find(op_operators(), name->second, &OpOperator::name);
}

int size_of_axis(const std::string& axis) {
  return size_along(RankContext::current().mesh, {axis});
}

double factor_of(const Change& change) {
  return change.axis.empty() ? change.factor : std::pow(size_of_axis(change.axis), change.factor);
}

// Along `dp` the rows of the ranks before this one. Otherwise pieces are as long as this one's.
std::int64_t offset_of_rank(const std::string& axis, std::optional<std::int64_t> length) {
  const RankContext& context = RankContext::current();
  const int position = position_along(context.mesh, {axis}, context.rank);
  const std::vector<int>& rows = context.test_case->steps[context.step].rows;
  if (axis == kDataAxis && position < std::ssize(rows) &&
      length.value_or(rows[position]) == rows[position]) {
    return first_row(rows, position);
  }
  return position * length.value_or(0);
}

bool is_narrowed(const OpArguments& arguments, const at::Tensor& result) {
  if (!has_item(std::array<std::string_view, 3>{"to", "_to_copy", "type_as"}, arguments.name)) {
    return false;
  }
  const at::Tensor& source = arguments.values.front().toTensor();
  return source.is_floating_point() && result.is_floating_point() &&
         result.itemsize() < source.itemsize();
}

// Along an axis that the trainer averages over, every rank's loss counts, so gradients are summed
// too. Along another there is one loss, and each rank has all of its gradient.
at::Tensor summed_along(const std::string& axis, const at::Tensor& part) {
  at::Tensor sum = reduced_along(axis, part, c10d::ReduceOp::SUM);
  if (!at::GradMode::is_enabled() || !carries_gradient(part)) return sum;
  at::Tensor whole = with_values(part, sum);
  if (!has_item(*RankContext::current().signature->averaged, axis)) return whole;
  return with_changed_gradient(whole, [axis](const at::Tensor& gradient) {
    return reduced_along(axis, gradient, c10d::ReduceOp::SUM);
  });
}

void change_arguments(const Change& change, const OpArguments& arguments) {
  if (const OpOperator* same = operator_for(change.kind, change.operand)) {
    if (same->change_arguments) same->change_arguments(arguments);
  } else if (change.kind == lower_offset) {
    move_offset_by(arguments, -1);
  } else if (change.kind == add_rank_offset && arguments.name != "arange") {
    move_offset_by(arguments, offset_of_rank(change.axis, std::nullopt));
  } else if (change.kind == sum_gradient && arguments.values[change.operand].isTensor()) {
    c10::IValue& operand = arguments.values[change.operand];
    operand =
        with_changed_gradient(operand.toTensor(), [axis = change.axis](const at::Tensor& part) {
          return reduced_along(axis, part, c10d::ReduceOp::SUM);
        });
  }
}

// Undefined if it leaves the result alone.
at::Tensor changed_result(const Change& change, const OpArguments& arguments,
                          const at::Tensor& result) {
  if (const OpOperator* same = operator_for(change.kind, change.operand)) {
    return same->change_result ? same->change_result(arguments, result) : at::Tensor();
  }
  const bool counts = arguments.name == "arange";
  switch (change.kind) {
    case scale_result:
      return result * factor_of(change);
    case scale_gradient:
      return with_changed_gradient(
          result, [factor = factor_of(change)](const at::Tensor& each) { return each * factor; });
    case sum_result:
      return summed_along(change.axis, result);
    case average_result:
      // A count's mean is no whole number.
      return summed_along(change.axis,
                          result.is_floating_point() ? result : result.to(at::kDouble)) /
             size_of_axis(change.axis);
    case largest_result:
      return reduced_along(change.axis, result, c10d::ReduceOp::MAX);
    case add_rank_offset:
      return counts ? result + offset_of_rank(change.axis, result.numel()) : at::Tensor();
    case lower_offset:
      return counts && arguments.find("start") == nullptr ? result - 1 : at::Tensor();
    default:
      return {};
  }
}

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
    if (std::ranges::any_of(repair, [](const Change& change) {
          return has_item(std::array{true_backward, own_backward, keep_gradient}, change.kind);
        })) {
      routes_.emplace();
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
    for (const Change& change : here) change_arguments(change, arguments_of(op, op.arguments()));
    std::vector<c10::IValue> values;
    if (!here.empty()) values.assign(op.arguments().begin(), op.arguments().end());
    if (routes_ && !in_backward()) {
      routes_->follow(op, has_kind(here, keep_gradient));
    } else {
      op.run();
    }
    const OpArguments arguments = arguments_of(op, values);
    for (const Change& change : here) {
      if (change.kind == keep_dtype && is_narrowed(arguments, op.results().front().toTensor())) {
        op.results().front() = values.front().toTensor().clone();
      }
      c10::IValue* result = changeable_result(op, arguments);
      if (result == nullptr) continue;
      const at::Tensor changed = changed_result(change, arguments, result->toTensor());
      if (!changed.defined()) continue;
      *result = arguments.schema.is_mutable() ? result->toTensor().copy_(changed) : changed;
    }
  }

  const Repair& repair_;
  SiteFinder sites_{false};
  std::optional<Routes> routes_;
  int step_ = 0;
  std::optional<Repair> of_collective_;  // That is being made.
  std::vector<Call> posted_;             // By that.
};

bool would_change(const OpOperator& each, TappedOp& op, const OpArguments& arguments) {
  std::vector<c10::IValue> copies(arguments.values.begin(), arguments.values.end());
  const c10::IValue* result = changeable_result(op, arguments);
  return (each.change_arguments && each.change_arguments(arguments_of(op, copies))) ||
         (each.change_result && result != nullptr &&
          each.change_result(arguments, result->toTensor()).defined());
}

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
    kinds.insert({sum_for_average, average_for_sum});
  }
  if (fits_any_group(call)) kinds.insert({no_call, other_axis});
  if (has_known_backward(call) && !in_backward()) {
    kinds.insert(true_backward);
    if (call.inputs.size() == 1) kinds.insert(own_backward);
  }
  return kinds;
}

std::set<Change::Kind> kinds_that_fit(TappedOp& op, const OpArguments& arguments) {
  std::set<Change::Kind> kinds;
  if (op.results().empty() || !op.results().front().isTensor()) return kinds;
  const at::Tensor result = op.results().front().toTensor();
  if (!result.defined() || !has_plain_storage(result)) return kinds;
  for (const auto& [kind, operand] :
       {std::pair(sum_for_mean, 0), std::pair(mean_for_sum, 0), std::pair(invert_mask, 0),
        std::pair(transpose, 0), std::pair(transpose, 1)}) {
    if (would_change(*operator_for(kind, operand), op, arguments)) kinds.insert(kind);
  }
  std::vector<c10::IValue> copies(arguments.values.begin(), arguments.values.end());
  if (arguments.name == "arange" || move_offset_by(arguments_of(op, copies), 1)) {
    kinds.insert({add_rank_offset, lower_offset});
  }
  if (is_narrowed(arguments, result)) kinds.insert(keep_dtype);
  if (changeable_result(op, arguments) == nullptr || result.scalar_type() == at::kBool)
    return kinds;
  kinds.insert({sum_result, average_result, largest_result});
  if (result.is_floating_point()) kinds.insert(scale_result);
  if (carries_gradient(result)) kinds.insert(scale_gradient);
  return kinds;
}

}  // namespace rankcheck
