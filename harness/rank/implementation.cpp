#include "harness/rank/implementation.h"

#include <algorithm>
#include <set>
#include <string>
#include "harness/tensors/random_state.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/model.h"

namespace rankcheck {

Implementation::Hosting::Hosting(std::shared_ptr<RankHost> host) : host_(std::move(host)) {
  RankContext::current().host = host_.get();
}

Implementation::Hosting::~Hosting() {
  RankContext::current().host = nullptr;
}

Implementation::Implementation(const Role& role, Rank& rank, RankRecord& record)
    : role_(role), rank_(rank), hosting_(role.factory.host ? role.factory.host(rank) : nullptr) {
  // Equal everywhere while things are built, and then different on each rank, as in training.
  seed(role.test_case.seed, role.factory.stateful || role.plan.signature().has_modules());
  build_models();
  instance_ = role.factory.build(rank_);
  load_state(record);
  const int stream = role.plan.handling.couples_draws() ? 0 : RankContext::current().rank;
  seed(role.contract.seed_of(stream, role.options.random_state), true);
}

void Implementation::build_models() {
  for (const Input& input : role_.plan.signature().inputs) {
    const auto factory = role_.plan.models.find(input.name);
    if (factory == role_.plan.models.end()) continue;
    const std::string twin = input.form.same_as ? input.form.same_as(role_.test_case) : "";
    rank_.models[input.name] =
        twin.empty() ? std::make_shared<DataParallel>(factory->second(rank_), rank_.world,
                                                      rank_.dtype, rank_.device)
                     : rank_.models.at(twin);
  }
}

// Seeding a host is slow, and building a plain function runs none of the user's code there.
void Implementation::seed(std::uint64_t value, bool host_too) const {
  const auto low_bits = static_cast<std::uint32_t>(value);
  seed_generators(rank_.device, low_bits);
  if (RankHost* host = RankContext::current().host; host != nullptr && host_too)
    host->seed(low_bits);
}

State Implementation::state() const {
  State state = instance_->state();
  std::set<const DataParallel*> seen;
  for (const Input& input : role_.plan.signature().inputs) {
    const auto model = rank_.models.find(input.name);
    if (model == rank_.models.end() || !seen.insert(model->second.get()).second) continue;
    for (const auto& [name, parameter] : model->second->parameters()) {
      state.synced_parameters.emplace_back(input.name + "." + name, parameter);
    }
  }
  return state;
}

Implementation::Tensors Implementation::tensors() const {
  State own = state();
  std::ranges::move(own.synced_parameters, std::back_inserter(own.parameters));
  return {.parameters = std::move(own.parameters), .buffers = std::move(own.buffers)};
}

void Implementation::load_state(RankRecord& record) const {
  // The start was built in the case's dtype.
  const auto starts_alike = [&](const at::Tensor& tensor, const Array& start) {
    const PlainOps plain;
    return to_array(tensor) == start ||
           (role_.in_float64 &&
            to_array(tensor.to(scalar_type_of(role_.test_case.dtype))) == start);
  };
  const auto load = [&](const NamedTensors& tensors, const NamedArrays& start, bool overwrite) {
    for (const auto& [name, tensor] : tensors) {
      const auto found = start.find(name);
      if (found == start.end() || tensor.sizes() != found->second.shape ||
          (!overwrite && !starts_alike(tensor, found->second))) {
        record.private_state[name] = to_array(tensor);
      } else if (overwrite || role_.in_float64) {
        assign(tensor, found->second);
      }
    }
  };
  const State own = state();
  for (const auto& [name, tensor] : own.synced_parameters) record.synced_parameters.insert(name);
  record.local_buffers.insert(own.local_buffers.begin(), own.local_buffers.end());
  load(own.parameters, role_.batch.parameters, true);
  load(own.synced_parameters, role_.batch.parameters, true);
  load(own.buffers, role_.batch.buffers, role_.loads_buffers);
}

}  // namespace rankcheck
