// The arithmetic of plain_clip.cpp and of its reference in one plain loop, with no ranks and no
// collectives. It prints cases a second. See speed.py.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <chrono>
#include "bench/plain_clip.h"

namespace {

constexpr std::int64_t kRanks = 4;
constexpr std::int64_t kRows = 4;
constexpr std::int64_t kTotal = kRanks * kRows;

at::Tensor unit_rows() {
  const at::Tensor rows = at::randn({kTotal, 16}, at::kDouble);
  return rows / rows.norm(2, 1, true);
}

at::Tensor leaf(const at::Tensor& values) {
  return values.clone().requires_grad_();
}

bool case_holds() {
  const at::Tensor images = unit_rows();
  const at::Tensor texts = unit_rows();
  const at::Tensor scale = at::scalar_tensor(10, at::kDouble);
  at::Tensor image_gradient = at::zeros_like(images);
  at::Tensor text_gradient = at::zeros_like(texts);
  for (std::int64_t rank = 0; rank < kRanks; ++rank) {
    const auto own = [&](const at::Tensor& all) { return all.narrow(0, rank * kRows, kRows); };
    const std::array in{leaf(own(images)), leaf(own(texts)), leaf(images), leaf(texts),
                        leaf(scale)};
    plain_clip(in[0], in[1], in[2], in[3], in[4], rank).backward();
    own(image_gradient.add_(in[2].grad())).add_(in[0].grad());
    own(text_gradient.add_(in[3].grad())).add_(in[1].grad());
  }
  const std::array whole{leaf(images), leaf(texts), leaf(scale)};
  const at::Tensor logits = whole[2] * whole[0].mm(whole[1].t());
  const auto cross_entropy = [](const at::Tensor& rows) {
    return at::cross_entropy_loss(rows, at::arange(kTotal) * 1);
  };
  ((cross_entropy(logits) + cross_entropy(logits.t())) / 2).backward();
  return (image_gradient / kRanks).allclose(whole[0].grad());
}

}  // namespace

int main() try {
  constexpr int kCases = 3000;
  at::set_num_threads(1);
  case_holds();
  const auto started = std::chrono::steady_clock::now();
  for (int done = 0; done < kCases; ++done) {
    if (!case_holds()) return 1;
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  fmt::print("{}\n", kCases / taken.count());
} catch (...) {
  return 1;
}
