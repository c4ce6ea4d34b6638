#pragma once

#include <optional>
#include <vector>

#include "harness/case/mesh.h"
#include "harness/places/probes/trace.h"

namespace rankcheck {

// How the ranks' results of one op make the result of a run that is right.
enum class Makeup : std::uint8_t { common, pieces, sum, mean, extreme, none };

// A failing run's events beside those of a run that serves as the standard: the same rows on one
// rank, or else the same ranks in a finer dtype. Events are matched by site and visit.
class Alignment {
 public:
  // Values agree within `slack` times their size.
  Alignment(const RunTrace& failing, const RunTrace& standard, Mesh mesh, double slack);

  [[nodiscard]] const RunTrace& failing() const { return failing_; }
  [[nodiscard]] bool has_one_rank_standard() const { return standard_.ranks.size() == 1; }

  // The methods below take a rank and the index of one of its events.

  // That event on each rank, or null.
  [[nodiscard]] std::vector<const Event*> on_each_rank(int rank, int index) const;
  // Null where the standard visits the site another number of times.
  [[nodiscard]] const Event* counterpart(int rank, int index) const;
  // Without a counterpart, any of the standard's events may serve. Empty if it has no value.
  [[nodiscard]] std::optional<Makeup> makeup_of(int rank, int index) const;
  // Empty where that cannot be told. `averaged` says that the trainer averages the ranks' losses.
  [[nodiscard]] std::optional<bool> gradient_agrees(int rank, int index, bool averaged) const;

 private:
  using Visits = std::map<std::pair<std::uint64_t, int>, std::vector<int>>;  // By site and step.

  static std::map<int, Visits> visits_of(const RunTrace& trace);
  [[nodiscard]] const Event* same_visit(const RunTrace& trace, const std::map<int, Visits>& visits,
                                        int other_rank, int rank, int index) const;
  [[nodiscard]] Makeup makeup_among(const std::vector<const Array*>& values,
                                    const Array& whole) const;
  [[nodiscard]] Makeup makeup_of_any_in(int step, const std::vector<const Array*>& values) const;

  const RunTrace& failing_;
  const RunTrace& standard_;
  Mesh mesh_;
  double slack_;
  std::map<int, Visits> own_visits_;
  std::map<int, Visits> standard_visits_;
  mutable std::map<std::pair<int, int>, std::optional<Makeup>> makeups_;
};

}  // namespace rankcheck
