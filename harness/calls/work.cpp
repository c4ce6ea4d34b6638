#include "harness/calls/work.h"

#include <algorithm>

#include "harness/calls/rank_context.h"

namespace rankcheck {

void RequestWork::add(std::shared_ptr<Request> request, const std::vector<at::Tensor>& results) {
  requests_.push_back(std::move(request));
  results_.insert(results_.end(), results.begin(), results.end());
}

bool RequestWork::wait(std::chrono::milliseconds /*timeout*/) {
  if (in_backward()) ++RankContext::current().waits_in_backward;
  std::ranges::for_each(requests_, &Request::wait);
  return true;
}

bool RequestWork::isCompleted() {
  return std::ranges::all_of(requests_, &Request::poll);
}

c10::intrusive_ptr<c10::ivalue::Future> RequestWork::getFuture() {
  std::ranges::for_each(requests_, &Request::wait);
  auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  future->markCompleted(results_);
  return future;
}

}  // namespace rankcheck
