#include "harness/rank/shadowed_calls.h"

#include <utility>

#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

class ShadowedRequest final : public Request {
 public:
  void wait() override {
    request->wait();
    deliver();
  }
  bool poll() override {
    if (!request->poll()) return false;
    deliver();
    return true;
  }
  [[nodiscard]] int source() const override { return request->source(); }

  std::shared_ptr<Request> request;
  std::vector<std::pair<at::Tensor, at::Tensor>> outputs_and_twins;

 private:
  void deliver() {
    const PlainOps plain;
    for (const auto& [output, twin] : std::exchange(outputs_and_twins, {})) output.copy_(twin);
  }
};

}  // namespace

std::shared_ptr<Request> ShadowedCalls::post(Call call) {
  const auto widen = [&](at::Tensor& buffer) {
    if (!buffer.defined()) return;
    const PlainOps plain;
    const bool is_empty = buffer.numel() == 0 && is_narrow(buffer.scalar_type());
    buffer = is_empty ? buffer.to(at::kDouble) : shadows_->of(buffer);
  };
  const auto shadowed = std::make_shared<ShadowedRequest>();
  for (at::Tensor& output : call.outputs) {
    const at::Tensor real = output;
    widen(output);
    if (!output.is_same(real)) shadowed->outputs_and_twins.emplace_back(real, output);
  }
  std::ranges::for_each(call.inputs, widen);
  widen(call.whole_input);
  widen(call.whole_output);
  shadowed->request = transport_.post(std::move(call));
  return shadowed;
}

}  // namespace rankcheck
