// The arithmetic of clip/local and of its reference in one plain loop, with no ranks and no
// collectives. It prints cases a second. See speed.py.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <chrono>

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
  const std::array ranks{leaf(images), leaf(texts), leaf(scale)};
  for (std::int64_t first = 0; first < kTotal; first += kRows) {
    const auto one_way = [&](const at::Tensor& from, const at::Tensor& to) {
      const at::Tensor logits = ranks[2] * from.narrow(0, first, kRows).mm(to.t());
      const at::Tensor labels = (at::arange(kRows) + first) * 1;
      return at::cross_entropy_loss(logits, labels, {}, at::Reduction::Sum) * (1.0 / kRows);
    };
    ((one_way(ranks[0], ranks[1]) + one_way(ranks[1], ranks[0])) / 2).backward();
  }
  const std::array whole{leaf(images), leaf(texts), leaf(scale)};
  const at::Tensor logits = whole[2] * whole[0].mm(whole[1].t());
  const auto cross_entropy = [](const at::Tensor& rows) {
    return at::cross_entropy_loss(rows, at::arange(kTotal) * 1);
  };
  ((cross_entropy(logits) + cross_entropy(logits.t())) / 2).backward();
  return (ranks[0].grad() / kRanks).allclose(whole[0].grad());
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
