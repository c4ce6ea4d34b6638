#include "rankcheck/subject.h"

namespace rankcheck::reference {
namespace {

at::Tensor causal_attention(const Rank& whole) {
  const auto by_head = [&](const char* name) { return whole.tensor(name).transpose(0, 1); };
  const at::Tensor scores = by_head("q").bmm(by_head("k").mT()) / std::sqrt(whole.dim("e"));
  const at::Tensor is_later = at::ones({whole.dim("s"), whole.dim("s")}, at::kBool).triu(1);
  return scores.masked_fill(is_later, -INFINITY).softmax(-1).bmm(by_head("v")).transpose(0, 1);
}

bool register_attention(const std::string& name, const std::string& order) {
  const auto sequence = [&](const char* own_name) {
    return tensor(own_name, "s/cp heads e", {.order = order});
  };
  return register_family({
      .name = name,
      .signature = {.inputs = {sequence("q"), sequence("k"), sequence("v")},
                    .dims = {{"s", whole_between(1, 64)},
                             {"heads", whole_between(1, 8)},
                             {"e", whole_between(1, 32)}},
                    .result = sequence("output")},
      .reference = stateless(causal_attention),
  });
}

const bool kAttentionRegistered =
    register_attention("attention", "") && register_attention("zigzag_attention", "zigzag");

}  // namespace
}  // namespace rankcheck::reference
