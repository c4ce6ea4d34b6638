#include "harness/sites/site.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>

#include "harness/base/random.h"
#include "harness/calls/rank_context.h"
#include "harness/sites/native_stack.h"
#include "rankcheck/subject.h"

namespace rankcheck {

// Unlike no_grad, it turns forward mode off too.
bool in_forward_of_autograd_class() {
  return !c10::AutogradState::get_tls_state().get_fw_grad_mode() &&
         !c10::InferenceMode::is_enabled();
}

std::optional<Site> SiteFinder::find(const TappedOp& op) const {
  std::optional<Site> site =
      RankContext::current().host == nullptr ? in_cpp(op) : in_host(op.is_collective());
  if (!site) return site;
  site->in_backward = in_backward();
  site->key = Random(site->key).at(op.name()).at(site->in_backward ? 1 : 0).next();
  return site;
}

// The whole chain of calls counts, since a wrapper that was not inlined serves many of them.
std::optional<Site> SiteFinder::in_cpp(const TappedOp& op) const {
  const std::vector<std::uintptr_t> callers = callers_of_op(op);
  if (callers.empty()) return std::nullopt;
  Site site;
  for (const std::uintptr_t address : callers) site.key = Random(site.key).at(address).next();
  if (!describes_) return site;

  if (const CallSite* marked = CallSite::innermost()) {
    site.place = {.file = marked->location().file_name(),
                  .line = static_cast<int>(marked->location().line())};
  } else {
    NativeCaller caller = subjects_caller(callers);
    site.function = std::move(caller.function);
    site.place = std::move(caller.place);
  }
  return site;
}

std::optional<Site> SiteFinder::in_host(bool collective) const {
  RankHost& host = *RankContext::current().host;
  if (const std::uint64_t key = host.code_point(); key != 0) {
    return Site{.key = key, .place = describes_ ? host.code_place() : SourcePlace()};
  }
  const auto node = torch::autograd::get_current_node();
  if (!collective || !node) return std::nullopt;
  const auto forward = std::ranges::upper_bound(by_next_node_, node->sequence_nr(), {},
                                                [](const auto& each) { return each.first; });
  return forward == by_next_node_.end() ? std::nullopt : std::optional(forward->second);
}

void SiteFinder::remember(const Site& collective) {
  if (!collective.in_backward) by_next_node_.emplace_back(at::sequence_number::peek(), collective);
}

}  // namespace rankcheck
