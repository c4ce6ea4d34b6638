#pragma once

#include "harness/case/values.h"
#include "harness/contract/placement.h"
#include "harness/plan/plan.h"

namespace rankcheck {

inline const std::string kLoss = "loss";
inline const std::string kOutput = "output";

// Large enough that a wrong gradient shows in the next step, and small enough that none diverges.
inline constexpr double kLearningRate = 1.0 / 64;

enum class Side : std::uint8_t { subject, reference };

// How the ranks' results make one that is comparable with a single device's: assemble, and divide.
struct Rule {
  Placement placement;
  double divisor = 1;

  [[nodiscard]] bool is_split() const { return !placement.splits.empty(); }
  [[nodiscard]] bool is_partial() const { return !placement.partial.empty(); }
};

// What each rank is given on one case, and what must match. This is the only statement of it: the
// training loop, the oracle and the scripts all ask here. See docs/families.md and docs/meshes.md.
//
// A subject is on the case's mesh. A reference is on a mesh of ones, but for one rank along `dp`
// for each subgroup, which holds the rows of all its members. Where there is no reference, both
// sides are the subject.
class Contract {
 public:
  Contract(const Plan& plan, const Case& test_case, Side side);

  [[nodiscard]] const Mesh& mesh() const { return mesh_; }
  [[nodiscard]] int ranks() const { return size_of(mesh_); }
  [[nodiscard]] const Axes& averaged() const { return *plan_.signature().averaged; }
  // The rows of each of the case's shards that this rank holds.
  [[nodiscard]] std::vector<int> rows_of(int rank, int step) const;

  [[nodiscard]] Placement placement_of(const Input& input, int step) const;
  [[nodiscard]] Array input_of(int rank, const Input& input, const Batch& batch, int step) const;
  // For a parameter, a buffer or an optimizer's state, whose whole shape is the reference's.
  [[nodiscard]] Placement placement_of_state(const std::string& name, const Batch& batch) const;
  [[nodiscard]] SharedArray piece_of_state(int rank, const std::string& name,
                                           const SharedArray& whole, const Batch& batch) const;
  // What a rank's generators start from, once it is built. Ranks that share a batch share that.
  [[nodiscard]] std::uint32_t seed_of(int rank, int random_state = 0) const;

  // For a family that returns a tensor: of each of the case's ranks that this one stands for.
  [[nodiscard]] std::span<const Array> upstreams_of(int rank, const Batch& batch, int step) const;
  // For a declared output.
  [[nodiscard]] Array upstream_of(int rank, const Batch& batch, int step) const;

  // A term that has no factor of its own has the loss's. "" is a result without a name.
  [[nodiscard]] Rule term_rule(const std::string& name, int step) const;
  [[nodiscard]] Rule metric_rule(const std::string& name, int step) const;
  [[nodiscard]] Rule output_rule(int step) const;
  // For an input or a parameter. `synced` says that DDP or the subject has already reduced it.
  [[nodiscard]] Rule gradient_rule(const std::string& name, bool synced, const Batch& batch,
                                   int step) const;
  // The number whose slope the gradients are, given each rank's: the loss, or <output, upstream>.
  [[nodiscard]] double objective(const std::vector<double>& by_rank, int step) const;

  // A skipped term is left out of the loss that is compared, though it still gives gradient.
  [[nodiscard]] bool counts_in_loss(const std::string& term) const;
  [[nodiscard]] bool is_replicated(const std::string& term) const;
  // A skipped parameter keeps its value, or its gradient would show in the next step's results.
  [[nodiscard]] bool takes_steps(const std::string& parameter) const;
  // The factor that `scales` declares for a tensor, or `otherwise`.
  [[nodiscard]] double intended_factor(const std::string& tensor, int step,
                                       double otherwise = 1) const;

  // Given each rank's piece, or null.
  [[nodiscard]] std::vector<Replica> reduce(std::span<const SharedArray* const> pieces,
                                            const Rule& rule) const;

 private:
  [[nodiscard]] int stands_for() const;
  [[nodiscard]] Split by_rows(int dim, int step, std::int64_t fold) const;
  [[nodiscard]] Rule scalar_rule(const std::string& name, double factor) const;
  [[nodiscard]] double averaging_divisor() const;

  const Plan& plan_;
  const Case& case_;
  Side side_;
  Mesh mesh_;
};

// In words, a parameter whose layout gives pieces that the subject does not claim, or "".
std::string unequal_state(const Plan& plan, const Case& test_case, const Batch& batch);

// The declaration in `layouts` for a parameter or a buffer. Null if there is none.
const Input* layout_of_state(const Signature& signature, const std::string& name);

}  // namespace rankcheck
