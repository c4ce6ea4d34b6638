#include "harness/rank/implementation.h"

#include <algorithm>
#include <set>
#include <string>
#include "harness/base/text.h"
#include "harness/rank/whole.h"
#include "harness/tensors/random_state.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"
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
        twin.empty() ? std::make_shared<DataParallel>(factory->second(rank_),
                                                      rank_.along(role_.contract.averaged()),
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
  return {.parameters = std::move(own.parameters),
          .buffers = std::move(own.buffers),
          .optimizer = std::move(own.optimizer)};
}

void Implementation::load(const std::string& name, const at::Tensor& tensor,
                          const SharedArrays& start, bool overwrites, RankRecord& record) const {
  RankContext& context = RankContext::current();
  if (is_hosted(tensor)) {
    record.has_uneven_state |= context.host->is_uneven_beyond(tensor, role_.contract.averaged());
  }
  const auto found = start.find(name);
  const SharedArray own =
      found == start.end()
          ? SharedArray()
          : role_.contract.piece_of_state(context.rank, name, found->second, role_.batch);
  // The start was built in the case's dtype.
  const auto starts_alike = [&] {
    const at::Tensor whole = whole_of(tensor);
    const PlainOps plain;
    return to_array(whole) == *own ||
           (role_.in_float64 && to_array(whole.to(scalar_type_of(role_.test_case.dtype))) == *own);
  };
  if (found == start.end() || tensor.sizes() != own->shape || (!overwrites && !starts_alike())) {
    record.private_state[name] = to_array(whole_of(tensor));
  } else if (overwrites || role_.in_float64) {
    assign_whole(tensor, own);
  }
}

void Implementation::check_layouts(const State& state) const {
  const Signature& signature = role_.plan.signature();
  const Batch& batch = role_.batch;
  if (signature.mesh.empty() || (batch.parameters.empty() && batch.buffers.empty()) ||
      !unequal_state(role_.plan, role_.test_case, batch).empty()) {
    return;
  }
  std::vector<std::string> names = keys_of(batch.parameters);
  std::ranges::copy(keys_of(batch.buffers), std::back_inserter(names));
  for (const Input& layout : signature.layouts) {
    const auto matches = [&](const std::string& name) { return glob_matches(layout.name, name); };
    if (std::ranges::any_of(names, matches)) continue;
    throw UsageError(fmt::format("its layouts name '{}', which matches nothing; it has {}",
                                 layout.name, spoken_list(names)));
  }
  for (const NamedTensors* parameters : {&state.parameters, &state.synced_parameters}) {
    for (const auto& [name, tensor] : *parameters) {
      const auto whole = batch.parameters.find(name);
      if (whole == batch.parameters.end() || role_.plan.skips(name)) continue;
      const Shape wanted =
          role_.contract.piece_of_state(RankContext::current().rank, name, whole->second, batch)
              ->shape;
      if (tensor.sizes() == wanted) continue;
      throw UsageError(fmt::format(
          R"(its parameter {} has the shape {} on one device and {} on the mesh {}, where {} {}; )"
          R"(name the dim that is split, as in layouts={{"{}": "h/{} d"}})",
          name, whole->second->shape, tensor.sizes().vec(), role_.contract.mesh(),
          layout_of_state(signature, name) != nullptr ? "its layout gives" : "no layout means",
          wanted, signature.has_modules() ? name.substr(name.find('.') + 1) : name,
          signature.mesh.back()));
    }
  }
}

void Implementation::load_state(RankRecord& record) const {
  const State own = state();
  check_layouts(own);
  for (const auto& [name, tensor] : own.synced_parameters) record.synced_parameters.insert(name);
  record.local_buffers.insert(own.local_buffers.begin(), own.local_buffers.end());
  for (const NamedTensors* parameters : {&own.parameters, &own.synced_parameters}) {
    for (const auto& [name, tensor] : *parameters) {
      load(name, tensor, role_.batch.parameters, true, record);
    }
  }
  for (const auto& [name, tensor] : own.buffers) {
    load(name, tensor, role_.batch.buffers,
         role_.loads_buffers || layout_of_state(role_.plan.signature(), name) != nullptr, record);
  }
}

}  // namespace rankcheck
