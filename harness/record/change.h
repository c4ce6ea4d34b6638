#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankcheck {

// What an edit of one site of a subject would do. A repair is made of these.
struct Change {
  enum class Kind : std::uint8_t {
    // Of a collective.
    true_backward,  // It gets one, in place of any custom one.
    own_backward,   // The same, but each rank keeps its own share, and nothing is sent.
    wait_at_once,
    contiguous_buffers,
    sum_for_average,
    average_for_sum,
    largest_for_sum,
    other_axis,
    no_call,
    // Of another op.
    keep_gradient,
    keep_dtype,
    no_op,         // Its first operand stands for its result.
    add_once,      // One operand, which every rank along the axis adds before they sum.
    sum_gradient,  // Of one operand, along the axis.
    scale_gradient,
    scale_result,
    zero_result,
    weigh_by_rows,
    zero_without_rows,  // In place of NaN.
    sum_result,         // Along the axis, as are the next five.
    average_result,
    largest_result,
    norm_of_results,
    add_rank_offset,
    true_offset,  // In place of the one that it has.
    lower_offset,
    sum_for_mean,
    mean_for_sum,
    invert_mask,
    transpose,  // One operand.
  };

  Kind kind = Kind::scale_result;
  std::uint64_t site = 0;
  std::string op;
  std::string axis;
  int operand = 0;
  double factor = 1;  // With an axis, the power of its size. 0 if it is yet to be fitted.
  // For a gradient that is restored: it also passes every later detach and custom backward.
  bool passes_later_stops = false;

  bool operator==(const Change&) const = default;

  [[nodiscard]] bool restores_gradient() const {
    return kind == Kind::true_backward || kind == Kind::own_backward || kind == Kind::keep_gradient;
  }

  [[nodiscard]] bool leaves_values() const {
    return restores_gradient() || kind == Kind::sum_gradient || kind == Kind::scale_gradient;
  }
};

using Repair = std::vector<Change>;

}  // namespace rankcheck
