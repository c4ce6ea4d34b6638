#include "harness/places/change_words.h"

#include <fmt/format.h>

#include "harness/base/text.h"

namespace rankcheck {
namespace {

ChangeInWords backward_in_words(const Change& change, const SeenSite& site, int sites) {
  const bool keeps_own = change.kind == Change::Kind::own_backward;
  const std::string these = sites == 1 ? "this call" : "these calls";
  const std::string backward =
      keeps_own ? "keeps this rank's own share of the gradient, and sends nothing"
      : site.shown_op.starts_with("all_to_all")     ? "sends the gradient back the same way"
      : site.shown_op.starts_with("reduce_scatter") ? "gathers the gradient"
                                                    : "sums the gradient over ranks";
  if (change.passes_later_stops) {
    return {.what = "The gradient goes wrong between " + these + " and the result.",
            .done = "a backward that " + backward + ", and autograd's own for all that follows",
            .to_write = "Look for a later detach, or a wrong backward that is written out."};
  }
  if (site.in_autograd_class) {
    return {.what = "The backward that is written out does not match " + these + ".",
            .done = "a backward that " + backward,
            .to_write = "Compare the one that is written out with that, slices and factors too."};
  }
  const std::string on = sites == 1 ? "the " + site.shown_op : sites == 2 ? "both" : "each";
  return {.what = "Autograd does not see " + these + ".",
          .done = fmt::format("a backward on {}{}", on,
                              site.reads_stopped ? ", and no detach or no_grad in its way" : ""),
          .to_write = fmt::format("Use {}an autograd.Function that {}.",
                                  keeps_own ? "" : "torch.distributed._functional_collectives, or ",
                                  backward)};
}

std::string factor_in_words(const Change& change, bool has_mesh) {
  if (change.axis.empty()) {
    const std::string times = fmt::format("multiplied by {:.12g}", change.factor);
    const std::string over = fmt::format("divided by {:.12g}", 1 / change.factor);
    return over.size() + 4 < times.size() ? over : times;
  }
  return fmt::format("{} by {}", change.factor > 0 ? "multiplied" : "divided",
                     has_mesh ? "the size of " + change.axis : "the world size");
}

}  // namespace

ChangeInWords in_words(const Change& change, const SeenSite& site, int sites, bool has_mesh) {
  using enum Change::Kind;
  const std::string its = fmt::format(
      "this {}{}", site.shown_op, site.in_backward && site.is_collective ? ", in backward," : "");
  const std::string ranks = has_mesh ? "along " + change.axis : "over the ranks";
  const std::string own_part = "The result of " + its + " is each rank's own.";
  const auto reduce_with = [&](std::string_view op) {
    return fmt::format(
        "Use an all_reduce with ReduceOp.{}; if it has gradient, one that autograd sees.", op);
  };
  switch (change.kind) {
    case true_backward:
    case own_backward:
      return backward_in_words(change, site, sites);
    case wait_at_once:
      return {"Its buffer is used before the call is complete.", "a wait right after the call",
              "Call wait() on what it returns, or leave out async_op=True."};
    case contiguous_buffers:
      return {"Its buffer is not contiguous.", "contiguous buffers",
              "Call .contiguous() on what it sends, and make what it fills with torch.empty."};
    case sum_for_average:
      return {"It averages, where a sum is needed.", "a sum in place of the average",
              "Use ReduceOp.SUM."};
    case average_for_sum:
      return {"It sums, where an average is needed.", "an average in place of the sum",
              "Divide its result by the size of the group."};
    case largest_for_sum:
      return {"It sums, where a maximum is needed.", "a maximum in place of the sum",
              "Use ReduceOp.MAX."};
    case other_axis:
      return {"It uses the wrong group.", "the group of the axis " + change.axis,
              fmt::format(R"(Pass group=mesh["{}"].get_group().)", change.axis)};
    case no_call:
      return {capitalised(its) + " is one too many.", "no reduction there"};
    case no_op:
      return {capitalised(its) + " is one too many.", "that " + site.shown_op + " left out"};
    case add_once:
      return {fmt::format("Every rank {} adds operand {} of {}, so their sum has it once for each.",
                          ranks, change.operand + 1, its),
              "that operand counted once", "Add it after the all_reduce."};
    case zero_result:
      return {"The result of " + its + " must not count.", "0 in its place"};
    case weigh_by_rows:
      return {"The result of " + its + " weighs the same on each rank, whatever its rows.",
              "that result weighted by the rank's rows",
              "Multiply it by own_rows * world_size / all_rows."};
    case zero_without_rows:
      return {"On a rank without rows, " + its + " gives NaN.", "0 in its place",
              "Take a sum, and divide it by a count of at least 1."};
    case norm_of_results:
      return {own_part, "the norm of all pieces " + ranks,
              "All-reduce its square, and take the root."};
    case true_offset:
      return {"The offset of " + its + " is not where this rank's piece begins.",
              "the rank's true offset",
              "Use the length of the pieces before it: rank * n, where all have n."};
    case keep_gradient:
      if (site.in_autograd_class || change.passes_later_stops) {
        return {"A backward that is written out is not the derivative of the code from here on.",
                "autograd's own backward from there on"};
      }
      return {"Gradient stops at " + its + ".", "the gradient kept there",
              "Take away the detach or no_grad, or list its function in stops= if it is meant."};
    case keep_dtype:
      return {"This narrows the dtype.", "the wider dtype kept",
              "Take away the cast, or declare precision= if it is meant."};
    case sum_gradient:
      return {
          fmt::format("All ranks {} give {} the same operand {}, and each gets back only a part "
                      "of its gradient.",
                      ranks, its, change.operand + 1),
          "that gradient summed " + ranks,
          "Pass it through an autograd.Function whose forward returns it as it is, and whose "
          "backward is an all_reduce."};
    case scale_gradient:
      return {"The gradient that passes " + its + " is off by a factor.",
              "that gradient " + factor_in_words(change, has_mesh)};
    case scale_result:
      return {"The result of " + its + " is off by a factor.",
              "that result " + factor_in_words(change, has_mesh)};
    case sum_result:
      return {own_part, "that result summed " + ranks, reduce_with("SUM")};
    case average_result:
      return {own_part, "that result averaged " + ranks, reduce_with("AVG")};
    case largest_result:
      return {own_part, "the largest of that result " + ranks, reduce_with("MAX")};
    case add_rank_offset:
      return {"The positions of " + its + " count from this rank's first.",
              "the rank's offset added",
              "Add the length of the pieces before it: rank * n, where all have n."};
    case lower_offset:
      return {"The positions of " + its + " are off by one.", "them lowered by 1"};
    case sum_for_mean:
      return {"It takes a mean, where a sum is needed.", "a sum in place of the mean"};
    case mean_for_sum:
      return {"It takes a sum, where a mean is needed.", "a mean in place of the sum"};
    case invert_mask:
      return {"The mask of " + its + " is the wrong way round.", "that mask inverted"};
    case transpose:
      return {fmt::format("Operand {} of {} is the wrong way round.", change.operand + 1, its),
              "that operand transposed"};
  }
  return {};
}

}  // namespace rankcheck
