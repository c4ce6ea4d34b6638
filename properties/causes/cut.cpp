#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/case/precision.h"
#include "harness/oracle/cause.h"
#include "properties/causes/evidence.h"
#include "properties/stops.h"

namespace rankcheck {
namespace {

// How one rank's loss changes with another rank's rows of an input.
struct Path {
  std::string input;
  double slope = 0;
  double carried = 0;  // By the subject's backward pass.
};

class PathFinder {
 public:
  explicit PathFinder(Trial& trial) : trial_(trial), case_(trial.test_case) {
    case_.steps.resize(1);
  }

  // A path that carries no gradient at all, or else one that carries the wrong one.
  std::optional<Path> find_broken() {
    constexpr int kMostRanks = 5;
    const int ranks = std::min(case_.world_size(), kMostRanks);
    std::vector<Run> shares;
    shares.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      shares.push_back(run(trial_.batch, {.only_rank = rank}));
    }
    std::optional<Path> wrong;
    for (const Input& input : trial_.plan.signature().inputs) {
      if (!input.is_split() || !input.grad || trial_.plan.skips(input.name)) continue;
      for (int rows_rank = 0; rows_rank < ranks; ++rows_rank) {
        for (const Path& path : broken_paths_to(input, rows_rank, shares)) {
          if (path.carried == 0) return path;
          if (!wrong) wrong = path;
        }
      }
    }
    return wrong;
  }

  // Whether other values on the last rank change the loss of the first.
  bool ranks_are_coupled() {
    constexpr int kUnusedIds = 1 << 19;
    Case other = case_;
    set_gaussian_values(other);
    const auto first_loss = [&] {
      const Run ran = run_subject(trial_.plan, other, prepare_batch(trial_.plan, other));
      return ran.failure ? std::nan("") : loss_of(ran.ranks.front().steps.front());
    };
    const double before = first_loss();
    Step& step = other.steps.front();
    for (int& id : std::span(step.ids).last(step.rows.back())) id += kUnusedIds;
    return std::abs(first_loss() - before) > 0;
  }

 private:
  Run run(const Batch& batch, const RunOptions& options) {
    return run_subject(trial_.plan, case_, batch, options);
  }

  std::vector<Path> broken_paths_to(const Input& input, int rows_rank,
                                    const std::vector<Run>& shares) {
    constexpr double kDisagreement = 0.02;
    SharedArrays direction = random_direction(trial_, 0, input.name, Random(rows_rank));
    if (direction.empty()) return {};
    Array whole = direction.at(input.name);
    const std::int64_t fold = fold_of(input, case_);
    const std::int64_t first = first_row(case_.rows(), rows_rank) * fold;
    const Array own = slice_rows(whole, first, case_.rows()[rows_rank] * fold);
    std::ranges::fill(whole.data, 0);
    std::ranges::copy(own.data,
                      whole.data.begin() + (first * std::ssize(whole.data) / whole.shape.front()));
    direction[input.name] = std::move(whole);

    const double roundoff = precision_of(trial_.tolerance().dtype()).roundoff;
    const double step = std::cbrt(roundoff);
    const Run ahead = run(moved(trial_.batch, 0, direction, step), {.forward_only = true});
    const Run behind = run(moved(trial_.batch, 0, direction, -step), {.forward_only = true});
    std::vector<Path> paths;
    for (int rank = 0; rank < std::ssize(shares); ++rank) {
      if (rank == rows_rank || ahead.failure || behind.failure || shares[rank].failure) continue;
      const double loss = loss_of(ahead.ranks[rank].steps.front());
      const Path path{
          .input = input.name,
          .slope = (loss - loss_of(behind.ranks[rank].steps.front())) / (2 * step),
          .carried =
              dot(shares[rank].ranks[rows_rank].steps.front().gradients.at(input.name), own)};
      const double slack =
          (kDisagreement * std::abs(path.slope)) + (16 * roundoff * (1 + std::abs(loss)) / step);
      if (std::abs(path.slope - path.carried) > slack) paths.push_back(path);
    }
    return paths;
  }

  Trial& trial_;
  Case case_;
};

std::optional<std::string> find_evidence_on_mesh(const Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  if (anchor.trial->subject().calls == 0 || anchor.test_case().world_size() == 1 ||
      !holds_on_one_rank(investigation)) {
    return std::nullopt;
  }
  const std::string axis = sole_axis(anchor.test_case());
  return fmt::format(
      "It is right {}, so part of the gradient is lost between the ranks{}, or goes to the wrong "
      "piece.",
      axis.empty() ? "on one rank" : fmt::format("with {} = 1", axis),
      axis.empty() ? "" : " along " + axis);
}

std::optional<std::string> find_evidence(const Investigation& investigation, bool has_cuts) {
  Trial& trial = *investigation.anchor().trial;
  if (!trial.test_case.axes.empty()) {
    if (has_cuts) return "A value goes into a collective without its gradient.";
    // What an optimizer sees may have been clipped since.
    return trial.plan.owns_steps() ? std::nullopt : find_evidence_on_mesh(investigation);
  }
  PathFinder finder(trial);
  const Signature& signature = investigation.plan.signature();
  const bool has_row_gradients = std::ranges::any_of(
      signature.inputs, [](const Input& input) { return input.is_split() && input.grad; });
  // The backward pass of a whole step cannot be split by rank, so its calls are the evidence.
  if (signature.backward || !has_row_gradients) {
    if (trial.subject().waits_in_backward > 0 || !finder.ranks_are_coupled() ||
        !(has_cuts || holds_on_one_rank(investigation))) {
      return std::nullopt;
    }
    return "A rank's loss depends on other ranks' rows, but no backward pass sends gradient there.";
  }
  const std::optional<Path> path = finder.find_broken();
  if (!path || (path->carried != 0 && !holds_on_one_rank(investigation))) return std::nullopt;
  return fmt::format("One rank's loss depends on another's rows of {}, but {}.", path->input,
                     path->carried == 0 ? "no gradient flows back to them"
                                        : "part of that gradient is lost or goes to other rows");
}

std::optional<Diagnosis> establish_cut(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const bool by_slopes = anchor.failure.property == "descent";
  const bool gradient_is_wrong =
      std::ranges::any_of(anchor.trial->mismatches(), [](const Comparison& each) {
        return each.expected->key.kind == Kind::gradient && all_finite(each.got->value);
      });
  // A backward pass that miscounts unequal shards still has all its paths.
  if (!(gradient_is_wrong || by_slopes) || !value_is_right(*anchor.trial) ||
      is_never_averaged(anchor) || investigation.needs().contains(Trait::uneven)) {
    return std::nullopt;
  }
  const std::string cuts =
      by_slopes ? Stops(*anchor.trial, anchor.failure.step).describe_cuts() : "";
  const std::optional<std::string> evidence = find_evidence(investigation, !cuts.empty());
  if (!evidence) return std::nullopt;
  return Diagnosis{
      .message = fmt::format(
          "The value is right, but {} is wrong, and no one factor mends it on all "
          "cases.\n{}{}{}",
          wrong_tensor_of(anchor), *evidence,
          anchor.trial->subject().waits_in_backward > 0
              ? ""
              : "\nIts backward pass never communicates.\nUsual reason: a plain all_gather or "
                "all_reduce, which autograd does not see, or a backward that does not sum over "
                "ranks.",
          cuts)};
}

const bool kCutRegistered =
    register_cause({.name = "cut", .order = 80, .establish = establish_cut});

}  // namespace
}  // namespace rankcheck
