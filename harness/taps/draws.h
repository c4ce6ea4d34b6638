#pragma once

#include <map>
#include <set>
#include <span>

#include "harness/base/random.h"
#include "harness/case/values.h"
#include "harness/plan/handling.h"
#include "harness/taps/tap.h"

namespace rankcheck {

// Gives one rank's random ops the numbers that a Drawing asks for. It is the innermost tap on
// kInstrumentKey, where dropout is still one op. Each draw is made from uniform numbers.
class DrawTap final : public Tap {
 public:
  struct Rows {
    std::int64_t first = 0;
    std::int64_t own = 0;
    std::int64_t all = 0;
  };

  explicit DrawTap(Drawing drawing) : drawing_(drawing) {}

  // Without `of_reference`, the rank's own draws stand for the reference's.
  void begin_step(Random stream, Rows rows, std::optional<std::span<const DrawShape>> of_reference);
  // The step's draws.
  std::vector<DrawShape> end_step();
  // Whether some draw was not surely the one that the reference made for the same purpose.
  [[nodiscard]] bool has_unshared_draws() const { return has_unshared_draws_; }

  void on_op(TappedOp& op) override;

 private:
  std::optional<at::Tensor> result_of(TappedOp& op);
  at::Tensor whole_numbers(TappedOp& op, std::int64_t low, std::int64_t high);
  at::Tensor uniform(TappedOp& op, const DrawShape& draw);
  at::Tensor share_of(const DrawShape& whole, const DrawShape& own, Random stream);
  void run_with_inner_ops_tapped(TappedOp& op);

  Drawing drawing_;
  Random stream_{0};
  Rows rows_;
  std::optional<std::span<const DrawShape>> of_reference_;
  std::vector<DrawShape> draws_;
  // By what the generator gave. A checkpoint rewinds that, and must get the same draw again.
  std::map<std::pair<std::int64_t, Shape>, std::size_t> numbers_;
  int made_ = 0;
  bool is_last_split_by_columns_ = false;
  std::vector<at::Tensor> split_by_columns_;
  bool has_unshared_draws_ = false;
};

}  // namespace rankcheck
