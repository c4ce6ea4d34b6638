#pragma once

#include <climits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "rankcheck/check.h"
#include "rankcheck/declaration.h"
#include "rankcheck/errors.h"

namespace rankcheck {

// The cases that a subject is checked on.
struct Space {
  Signature signature;
  std::vector<int> world_sizes;  // Sorted, as are the next two.
  std::vector<int> rows;         // What a rank that is not empty may hold.
  std::vector<Dtype> dtypes;
  std::map<std::string, Domain> dims;
  std::map<std::string, Domain> options;
  std::map<std::string, Domain> axes;  // The sizes of those that may not have any.
  std::optional<Dtype> autocast;
  bool uneven = false;
  bool empty = false;
  bool groups = false;
  bool strided = true;
  int max_steps = 1;
  // The default ranges go on beyond these, and only a few cases go there.
  int usual_ranks = INT_MAX;
  int usual_rows = INT_MAX;
  int usual_steps = INT_MAX;
  bool fixed_rows = false;
  bool has_nodes = false;  // The subject is told of them, by LOCAL_RANK.
  // What the user chose is sampled evenly. Default ranges are wide, and sampled mostly small.
  bool rows_chosen = false;
  std::set<std::string> dims_chosen;

  [[nodiscard]] std::span<const int> usual_world_sizes() const;
  [[nodiscard]] std::span<const int> usual_row_counts() const;
  [[nodiscard]] bool contains(const Case& test_case) const;
  [[nodiscard]] bool allows_mixed_precision() const;
  // Widens the space to hold the case, and the sizes on the way down from it.
  void admit(const Case& test_case);
};

// The ranges and the declaration have no case in common.
class EmptySpace : public UsageError {
 public:
  using UsageError::UsageError;
};

// Throws UsageError for a wrong declaration, and EmptySpace.
Space make_space(const Signature& signature, const Declaration& declaration, bool stateful,
                 const Ranges& ranges);

// The domain's simplest value: the first listed, or the nearest to 1 (to 0, if it spans 0).
Option simplest(const Domain& domain);
// The number in the domain that is nearest to `wanted`.
Option nearest(const Domain& domain, double wanted);
int nearest(const std::vector<int>& values, int wanted);

// "1 to 100", "2, 3, 4".
std::string describe(const Domain& domain);

}  // namespace rankcheck
