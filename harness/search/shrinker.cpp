#include "harness/search/shrinker.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "harness/case/edit.h"
#include "harness/case/json.h"
#include "harness/plan/mesh_space.h"
#include "harness/search/shrink_passes.h"
#include "harness/search/simplicity.h"

namespace rankcheck {
namespace {

// Other values, and another order of the ranks. One-hot rows would be the same under any seed.
void redraw(Case& test_case, int draw) {
  ++test_case.seed;
  test_case.schedule = draw;
  for (auto& [name, values] : test_case.inputs) {
    if (values.recipe == Recipe::one_hot || values.recipe == Recipe::basis)
      values.recipe = Recipe::gaussian;
  }
}

class Shrinker {
 public:
  Shrinker(const Space& space, Case failing, const std::function<bool(const Case&)>& still_fails,
           int budget)
      : space_(space), best_(std::move(failing)), still_fails_(still_fails), budget_(budget) {}

  // With `redraws`, a proposal that holds is tried again
  // on that many other sets of values, since a tiny case often holds by chance.
  void run_to_fixpoint(std::span<const ShrinkPass> passes, int redraws) {
    for (bool progress = true; progress;) {
      progress = false;
      for (const ShrinkPass pass : passes) {
        while (take_first_that_fails(pass(space_, best_), redraws)) progress = true;
      }
    }
  }

  [[nodiscard]] const Case& best() const { return best_; }

 private:
  bool take_first_that_fails(std::vector<Case> proposals, int redraws) {
    for (Case& proposal : proposals) {
      fit_to_mesh(space_, best_, proposal);
      if (!space_.contains(proposal)) continue;
      refit(space_.signature, best_, proposal);
      for (int draw = 0; draw <= redraws; ++draw) {
        if (draw > 0) redraw(proposal, draw);
        if (!is_simpler(space_, proposal, best_)) break;
        if (!fails(proposal)) continue;
        best_ = std::move(proposal);
        return true;
      }
    }
    return false;
  }

  bool fails(const Case& proposal) {
    if (budget_ == 0 || !tried_.insert(case_to_json(proposal).dump()).second) return false;
    --budget_;
    return still_fails_(proposal);
  }

  const Space& space_;
  Case best_;
  const std::function<bool(const Case&)>& still_fails_;
  int budget_;
  std::set<std::string> tried_;
};

}  // namespace

Case shrink(const Space& space, Case failing, const std::function<bool(const Case&)>& still_fails,
            int budget) {
  constexpr int kRedraws = 5;
  Shrinker shrinker(space, std::move(failing), still_fails, budget);
  shrinker.run_to_fixpoint(structure_passes(), 0);
  shrinker.run_to_fixpoint(structure_passes(), kRedraws);
  shrinker.run_to_fixpoint(value_passes(), 0);
  return shrinker.best();
}

}  // namespace rankcheck
