// A new loss in C++, first with a typical fault and then mended. It has no reference: each subject
// is held to itself on one rank.
//
//   ./rankcheck check build/default/lib/libnew_loss.so

#include <rankcheck/subject.h>
#include <torch/csrc/autograd/custom_function.h>

namespace {

using rankcheck::Group;
using rankcheck::Rank;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Autograd sees the clone, and not the sum.
at::Tensor plain_sum(const at::Tensor& own, const Group& group) {
  const rankcheck::CallSite site;
  std::vector buffer{own.clone(at::MemoryFormat::Contiguous)};
  group->allreduce(buffer)->wait();
  return buffer.front();
}

// Every rank's loss uses the sum, so every rank's gradient belongs to each of its terms.
struct DifferentiableSum : torch::autograd::Function<DifferentiableSum> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& own, const Group& group) {
    context->saved_data["group"] = c10::IValue::make_capsule(group);
    return plain_sum(own, group);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const auto group = c10::static_intrusive_pointer_cast<c10d::ProcessGroup>(
        context->saved_data["group"].toCapsule());
    return {plain_sum(upstream.front(), group), at::Tensor()};
  }
};

// Pulls each row towards the direction of the whole batch's centre.
template <typename Sum>
at::Tensor centre_loss(const Rank& rank, const Sum& sum_over_ranks) {
  const at::Tensor& x = rank.tensor("x");
  const at::Tensor centre = sum_over_ranks(x.mean(0), rank.world) / rank.world_size;
  return at::softplus(-x.mv(centre)).mean();
}

at::Tensor first_try(const Rank& rank) {
  return centre_loss(rank, plain_sum);
}

at::Tensor mended(const Rank& rank) {
  return centre_loss(rank, [](const at::Tensor& own, const Group& group) {
    return DifferentiableSum::apply(own, group);
  });
}

RANKCHECK_SUBJECT("first_try", {.inputs = {rankcheck::rows("x", {"d"})}},
                  rankcheck::stateless(first_try));
RANKCHECK_SUBJECT("mended", {.inputs = {rankcheck::rows("x", {"d"})}},
                  rankcheck::stateless(mended));

}  // namespace
