#include "rankcheck/subject.h"

namespace rankcheck::reference {
namespace {

constexpr std::int64_t kIgnored = -100;

at::Tensor mean_over_tokens(const Rank& whole, double smoothing) {
  return at::cross_entropy_loss(whole.tensor("logits").flatten(0, -2),
                                whole.tensor("labels").flatten(), {}, at::Reduction::Mean, kIgnored,
                                smoothing);
}

const bool kTokenLossesRegistered = register_family({
    .name = "token_loss",
    .signature = {.inputs = {rows("logits", {"s", "v"}),
                             {.name = "labels",
                              .kind = Input::Kind::tokens,
                              .dims = {"s"},
                              .classes = "v",
                              .ignore = kIgnored},
                             choice("chunk", whole_between(1, 5))},
                  // With one word the loss is zero.
                  .dims = {{"s", whole_between(1, 32)}, {"v", whole_between(2, 160)}},
                  .micro_batch_option = "chunk"},
    .reference = stateless([](const Rank& whole) { return mean_over_tokens(whole, 0); }),
});

const bool kTokenLossesRegisteredWithSplitVocabulary = register_family({
    .name = "vocabulary_loss",
    .signature = {.inputs = {tensor("logits", "n/dp v/tp"),
                             integers("labels", "n/dp", "v", kIgnored),
                             choice("smoothing", one_of({0.0, 0.1}))},
                  .dims = {{"v", whole_between(2, 160)}}},
    .reference = stateless(
        [](const Rank& whole) { return mean_over_tokens(whole, whole.number("smoothing")); }),
});

}  // namespace
}  // namespace rankcheck::reference
