#include "harness/calls/rank_context.h"

#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pthread.h>
#include <torch/csrc/autograd/autograd.h>

#include <ATen/Context.h>
#include <torch/csrc/autograd/graph_task.h>
#include "harness/base/text.h"
#include "harness/calls/group.h"
#include "harness/calls/run_setup.h"
#include "harness/case/mesh.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"
#include "rankcheck/subject.h"

namespace rankcheck {
namespace {

thread_local RankContext* current_context = nullptr;
std::atomic<RankContext*> owner_of_process = nullptr;
thread_local const CallSite* innermost_site = nullptr;

template <typename Map>
const typename Map::mapped_type& named(const Map& map, const std::string& name,
                                       std::string_view what) {
  const auto found = map.find(name);
  if (found == map.end()) {
    throw UsageError(fmt::format("it asks for the {} '{}', but has only [{}]", what, name,
                                 fmt::join(keys_of(map), ", ")));
  }
  return found->second;
}

void prepare_thread() {
  thread_local bool prepared = false;
  // In a fork, OpenMP is back at a thread for each core, which spin between ops.
  [[maybe_unused]] static const int forgets_on_fork =
      pthread_atfork(nullptr, nullptr, [] { prepared = false; });
  if (std::exchange(prepared, true)) return;
  at::set_num_threads(1);
  // Backward must run on the rank's own thread, where its context is.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

}  // namespace

RankContext::RankContext(Transport& carrier, int own_rank, int ranks)
    : transport(carrier), rank(own_rank), world_size(ranks) {
  prepare_thread();
  current_context = this;
}

RankContext::~RankContext() {
  current_context = nullptr;
  if (has_own_process()) owner_of_process = nullptr;
}

RankContext* RankContext::find() {
  return current_context != nullptr ? current_context : owner_of_process.load();
}

RankContext& RankContext::current() {
  if (RankContext* context = find()) return *context;
  // It may be a thread that a rank has started. Among threads, there is no telling which.
  RunSetup::current().remarks.wants_own_process = true;
  throw UsageError("this call works only inside a running subject, on the rank's own thread");
}

void RankContext::claim_process() {
  owner_of_process = this;
}

bool RankContext::has_own_process() const {
  return owner_of_process == this;
}

void RankContext::begin_batch(int messages) {
  ++batches_;
  left_in_batch_ = messages;
}

NodePlace RankContext::announced_node() const {
  if (device.is_cpu()) return node;
  return node_for_gpu(node, device.index(), static_cast<int>(at::getNumGPUs()));
}

NodePlace node_for_gpu(NodePlace actual, int gpu, int gpus) {
  return {.rank = gpu, .size = std::max(gpu + 1, std::min(actual.size, gpus))};
}

const at::Tensor& Rank::tensor(const std::string& name) const {
  return named(tensors, name, "tensor");
}

DataParallel& Rank::model(const std::string& name) const {
  return *named(models, name, "model");
}

const Option& Rank::option(const std::string& name) const {
  return named(test_case->options, name, "option");
}

double Rank::number(const std::string& name) const {
  if (const auto value = as_number(option(name))) return *value;
  throw UsageError(fmt::format("it asks for the option '{}' as a number, which it is not", name));
}

std::int64_t Rank::dim(const std::string& name) const {
  return named(test_case->dims, name, "dim");
}

std::vector<int> Rank::ranks_along(const std::vector<std::string>& axes) const {
  for (const std::string& name : axes) {
    if (has_item(keys_of(mesh), name)) continue;
    throw UsageError(fmt::format("it asks for the axis '{}', but has only [{}]", name,
                                 fmt::join(keys_of(mesh), ", ")));
  }
  return rankcheck::ranks_along(mesh, axes, RankContext::current().rank);
}

Group Rank::along(const std::vector<std::string>& axes) const {
  return group_of(ranks_along(axes));
}

void before_optimizer_step(const std::vector<at::Tensor>& parameters, bool may_replace) {
  const RankContext* context = RankContext::find();
  if (context != nullptr && context->optimizer_watch != nullptr) {
    context->optimizer_watch->before_step(parameters, may_replace);
  }
}

void Instance::backward(const std::vector<at::Tensor>& roots,
                        const std::vector<at::Tensor>& gradients) {
  torch::autograd::backward(roots, gradients);
}

void expose(const std::string& name, const at::Tensor& tensor) {
  // Outside a check it does nothing, so that the call can stay in production code.
  RankContext* context = RankContext::find();
  if (context == nullptr) return;
  const PlainOps plain;
  context->exposed[name] = tensor.clone();
}

CallSite::CallSite(std::source_location location) : location_(location), outer_(innermost_site) {
  innermost_site = this;
}

CallSite::~CallSite() {
  innermost_site = outer_;
}

const CallSite* CallSite::innermost() {
  return innermost_site;
}

bool in_backward() {
  return torch::autograd::get_current_graph_task_id() != -1;
}

}  // namespace rankcheck
