#include "harness/rank/implementation.h"

#include <algorithm>
#include <set>
#include <string>
#include "harness/base/random.h"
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
  seed(Random(role.test_case.seed)
           .at(RankContext::current().rank)
           .at(role.options.other_random_state)
           .next(),
       true);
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
  const auto load = [&](const NamedTensors& tensors, const NamedArrays& start, bool overwrite) {
    for (const auto& [name, tensor] : tensors) {
      const auto found = start.find(name);
      if (found == start.end() || tensor.sizes() != found->second.shape ||
          (!overwrite && to_array(tensor) != found->second)) {
        record.private_state.insert(name);
      } else if (overwrite) {
        assign(tensor, found->second);
      }
    }
  };
  const State own = state();
  for (const auto& [name, tensor] : own.synced_parameters) record.synced_parameters.insert(name);
  load(own.parameters, role_.batch.parameters, true);
  load(own.synced_parameters, role_.batch.parameters, true);
  load(own.buffers, role_.batch.buffers, role_.loads_buffers);
}

}  // namespace rankcheck
