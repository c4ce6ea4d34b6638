#include <algorithm>
#include <optional>
#include "rankcheck/mutation.h"

namespace rankcheck {

int MutationResult::count(MutantStatus status) const {
  return static_cast<int>(std::ranges::count(mutants, status, &MutantResult::status));
}

std::optional<double> MutationResult::score() const {
  const int killed = count(MutantStatus::killed);
  const int judged = killed + count(MutantStatus::survived);
  return judged == 0 ? std::nullopt : std::optional(static_cast<double>(killed) / judged);
}

}  // namespace rankcheck
