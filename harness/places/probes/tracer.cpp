#include "harness/places/probes/tracer.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <unordered_map>

#include "harness/calls/backend.h"
#include "harness/calls/rank_context.h"
#include "harness/places/probes/editor.h"
#include "harness/places/probes/exchanges.h"
#include "harness/places/probes/op_changes.h"
#include "harness/sites/site.h"
#include "harness/taps/op_traits.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

// A rank keeps no more than these. Later or larger results have no value in the trace.
constexpr std::int64_t kMostElementsOfAValue = 1 << 16;
constexpr std::int64_t kMostElementsOfARank = 1 << 22;

// Equal for equal tensors, and hardly ever for others.
double digest_of(const at::Tensor& tensor) {
  double digest = 0;
  for (const double element : to_array(tensor).data) digest = (0.99 * digest) + element;
  return digest;
}

class Tracer final : public RankInstrument {
 public:
  explicit Tracer(std::shared_ptr<RunTrace> trace)
      : trace_(std::move(trace)), own_(trace_->ranks[RankContext::current().rank]) {}

  void on_leaf(const std::string& name, const at::Tensor& tensor) override {
    RankInstrument::on_leaf(name, tensor);
    if (Written* written = written_to(tensor)) {
      *written = {.any = tensor, .leaf = name, .has_gradient = tensor.requires_grad()};
      own_.leaves.push_back({.step = step(), .value = kept({tensor})});
    }
  }

  void on_result(const std::string& name, at::Tensor& tensor) override {
    RankInstrument::on_result(name, tensor);
    Event reader;
    read(tensor, reader);
    if (!reader.sources.empty()) own_.makers[{step(), name}] = reader.sources.back();
  }

  void on_op(TappedOp& op) override {
    const std::optional<Site> site = sites_.find(op);
    SeenSite* seen = site ? &seen_at(*site, op) : nullptr;
    if (op.is_collective()) {
      on_collective(op, site, seen);
      return;
    }
    std::vector<c10::IValue> values(op.arguments().begin(), op.arguments().end());
    const bool is_forward = !in_backward();
    Event event = is_forward ? event_for(op, site) : Event();
    op.run();
    if (seen != nullptr) seen->fitting.merge(kinds_that_fit(op, arguments_of(op, values)));
    if (!is_forward) return;
    if (seen != nullptr && loses_gradient(op, values)) {
      seen->fitting.insert(Change::Kind::keep_gradient);
    }
    const std::size_t index = own_.events.size();
    add(std::move(event), written_by(op, values));
    // It holds whatever the memory did.
    if (op.name().starts_with("empty") && index < own_.events.size()) {
      own_.events[index].value.reset();
    }
  }

  std::shared_ptr<Request> post(Call call, Transport& transport) override {
    if (calls_) calls_->push_back(call);
    return RankInstrument::post(std::move(call), transport);
  }

 private:
  // What one storage holds. It keeps a tensor, so that the address stays its own.
  struct Written {
    at::Tensor any;
    std::string leaf;
    bool has_gradient = false;  // Behind it.
    std::vector<int> events;    // The last to write all of it, and those that wrote parts since.
  };

  static int step() { return RankContext::current().step; }

  Written* written_to(const at::Tensor& tensor) {
    if (!has_plain_storage(tensor)) return nullptr;
    Written& written = storages_[tensor.storage().unsafeGetStorageImpl()];
    written.any = tensor;
    return &written;
  }

  SeenSite& seen_at(const Site& site, const TappedOp& op) {
    const auto [entry, is_new] = trace_->sites.try_emplace(site.key);
    if (is_new) {
      entry->second = {.place = describer_.find(op).value_or(Site()).place,
                       .op = std::string(op.name()),
                       .shown_op = std::string(op.name()),
                       .order = static_cast<int>(trace_->sites.size()),
                       .is_collective = op.is_collective(),
                       .in_backward = site.in_backward,
                       .in_autograd_class = in_forward_of_autograd_class()};
    }
    return entry->second;
  }

  std::optional<Array> kept(const std::vector<at::Tensor>& tensors) {
    std::int64_t elements = 0;
    for (const at::Tensor& tensor : tensors) elements += tensor.numel();
    if (elements > std::min(kMostElementsOfAValue, kMostElementsOfARank - elements_)) return {};
    elements_ += elements;
    Array whole = to_array(tensors.front());
    for (const at::Tensor& more : std::span(tensors).subspan(1)) {
      std::ranges::copy(to_array(more).data, std::back_inserter(whole.data));
      whole.shape = {std::ssize(whole.data)};
    }
    return whole;
  }

  // The result of an autograd class has its gradient only once it has been returned.
  void watch_gradient(const at::Tensor& tensor, int index) {
    const std::optional<Array>& value = own_.events[index].value;
    if (!carries_gradient(tensor) || !value || tensor.sizes() != value->shape ||
        !tensor.is_contiguous() || !watched_.insert(index).second) {
      return;
    }
    tensor.register_hook([trace = std::weak_ptr(trace_), rank = RankContext::current().rank,
                          index](const at::Tensor& gradient) {
      const std::shared_ptr<RunTrace> whole = trace.lock();
      if (whole && gradient.defined() && has_plain_storage(gradient)) {
        whole->ranks[rank].events[index].gradient = to_array(gradient);
      }
    });
  }

  void read(const at::Tensor& tensor, Event& reader) {
    const Written* written = written_to(tensor);
    if (written == nullptr) return;
    reader.depends_on_leaves |= written->has_gradient || tensor.requires_grad();
    for (const int index : written->events) {
      reader.sources.push_back(index);
      // A collective's results are there once something reads them.
      if (auto outputs = unread_.extract(index)) own_.events[index].value = kept(outputs.mapped());
    }
    if (!written->events.empty()) watch_gradient(tensor, written->events.back());
  }

  Event event_for(TappedOp& op, const std::optional<Site>& site) {
    Event event{.site = site ? site->key : 0, .step = step()};
    const OpTraits& traits = traits_of(op.handle());
    if (traits.kind == OpTraits::Kind::creates && !op.handle().schema().is_mutable()) return event;
    for_each_tensor(op.arguments(), [&](const at::Tensor& tensor) { read(tensor, event); });
    for (int i = 0; i < std::ssize(op.arguments()); ++i) {
      const c10::IValue& argument = op.arguments()[i];
      if (argument.isTensor() && argument.toTensor().defined() &&
          has_plain_storage(argument.toTensor()) && carries_gradient(argument.toTensor()) &&
          !RankContext::current().test_case->axes.empty()) {
        event.operands_with_gradient.push_back({i, digest_of(argument.toTensor())});
      }
    }
    return event;
  }

  static bool loses_gradient(TappedOp& op, std::span<const c10::IValue> arguments) {
    if (op.results().empty() || !op.results()[0].isTensor() ||
        traits_of(op.handle()).kind == OpTraits::Kind::creates) {
      return false;
    }
    const at::Tensor& result = op.results().front().toTensor();
    bool has_gradient = false;
    for_each_tensor(arguments,
                    [&](const at::Tensor& each) { has_gradient |= each.requires_grad(); });
    return has_gradient && result.defined() && result.is_floating_point() &&
           !carries_gradient(result);
  }

  // Views are left out: what reads one is taken to read its base.
  static std::vector<at::Tensor> written_by(TappedOp& op, std::span<const c10::IValue> arguments) {
    std::vector<at::Tensor> written;
    const bool is_mutable = op.handle().schema().is_mutable();
    const bool gives_nothing = op.results().empty() && is_mutable;
    for_each_tensor(gives_nothing ? arguments.first(1) : op.results(), [&](const auto& result) {
      bool is_view = !has_plain_storage(result);
      for_each_tensor(arguments, [&](const at::Tensor& each) {
        is_view |= !is_mutable && has_plain_storage(each) && each.is_alias_of(result);
      });
      if (!is_view) written.push_back(result);
    });
    return written;
  }

  void add(Event event, const std::vector<at::Tensor>& outputs, bool is_pending = false) {
    if (outputs.empty()) return;
    const int index = static_cast<int>(own_.events.size());
    if (is_pending) {
      unread_[index] = outputs;
    } else {
      event.value = kept({outputs.front()});
    }
    for (const at::Tensor& output : outputs) {
      Written* written = written_to(output);
      if (written == nullptr) continue;
      if (output.nbytes() >= output.storage().nbytes()) written->events.clear();
      if (written->events.empty() || written->events.back() != index) {
        written->events.push_back(index);
      }
      written->has_gradient |= event.depends_on_leaves && output.is_floating_point();
      if (!written->leaf.empty()) own_.makers[{step(), written->leaf}] = index;
    }
    own_.events.push_back(std::move(event));
    if (!is_pending) watch_gradient(outputs.front(), index);
  }

  void on_collective(TappedOp& op, const std::optional<Site>& site, SeenSite* seen) {
    bool shows_gradient = false;
    for_each_tensor(op.arguments(),
                    [&](const auto& each) { shows_gradient |= each.requires_grad(); });
    calls_.emplace();
    const auto forget = c10::make_scope_exit([&] { calls_.reset(); });
    op.run();
    if (site) {
      const Site described{
          .key = site->key, .in_backward = site->in_backward, .place = seen->place};
      sites_.remember(described);
      describer_.remember(described);
    }
    for (const Call& call : *calls_) {
      Event event{.site = site ? site->key : 0, .step = step()};
      if (!in_backward()) {
        for (const at::Tensor& input : call.inputs) read(input, event);
      }
      if (seen != nullptr) note(call, event.depends_on_leaves, shows_gradient, *seen);
      if (in_backward()) continue;
      add(std::move(event),
          call.whole_output.defined() ? std::vector{call.whole_output} : call.outputs, true);
    }
  }

  static void note(const Call& call, bool has_gradient_behind, bool shows_gradient,
                   SeenSite& seen) {
    std::set<Change::Kind> kinds = kinds_that_fit(call);
    if (!has_gradient_behind) {
      kinds.erase(Change::Kind::true_backward);
      kinds.erase(Change::Kind::own_backward);
    }
    seen.fitting.merge(kinds);
    seen.shown_op = name_of(call.operation);
    seen.called_from = call.origin.called_from;
    seen.members = current_size_of(*call.group);
    seen.reads_stopped |= has_gradient_behind && !(shows_gradient && at::GradMode::is_enabled());
  }

  std::shared_ptr<RunTrace> trace_;
  RankEvents& own_;
  SiteFinder sites_{false};
  SiteFinder describer_{true};
  std::unordered_map<const c10::StorageImpl*, Written> storages_;
  std::map<int, std::vector<at::Tensor>> unread_;
  std::set<int> watched_;
  std::optional<std::vector<Call>> calls_;  // Of the collective that is being made.
  std::int64_t elements_ = 0;
};

}  // namespace

std::unique_ptr<RankInstrument> make_tracer(const std::shared_ptr<RunTrace>& trace) {
  return std::make_unique<Tracer>(trace);
}

}  // namespace rankcheck
