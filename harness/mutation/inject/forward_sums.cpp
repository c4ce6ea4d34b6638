#include "harness/mutation/inject/forward_sums.h"

#include "harness/calls/backend.h"
#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {

void ForwardSums::add(const Call& call, std::uint64_t site) {
  if (call.operation == Operation::all_reduce && call.reduce_op == c10d::ReduceOp::SUM &&
      !in_backward() && current_size_of(*call.group) > 1 &&
      !RankContext::current().test_case->axes.empty()) {
    sums_.push_back({.result = call.outputs.front(), .group = call.group, .site = site});
  }
}

std::vector<std::uint64_t> ForwardSums::take(const at::Tensor& read, bool adds_sum) {
  std::vector<std::uint64_t> sites;
  if (sums_.empty() || !has_plain_storage(read) || !read.requires_grad() ||
      !at::GradMode::is_enabled()) {
    return sites;
  }
  std::erase_if(sums_, [&](const Sum& sum) {
    if (!sum.result.is_alias_of(read)) return false;
    sites.push_back(sum.site);
    if (!adds_sum) return true;
    read.register_hook([members = sum.group->members](const at::Tensor& gradient) {
      const c10::impl::ExcludeDispatchKeyGuard not_the_subjects(kInstrumentKey);
      std::vector<at::Tensor> total{gradient.clone(at::MemoryFormat::Contiguous)};
      (members.empty() ? world_group() : group_of(members))->allreduce(total)->wait();
      return total.front();
    });
    return true;
  });
  return sites;
}

}  // namespace rankcheck
