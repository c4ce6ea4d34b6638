#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "harness/oracle/judging.h"
#include "harness/places/departure.h"
#include "harness/places/locate.h"

namespace rankcheck {

// Changes that mend a failing case, one list for each fault.
struct Mending {
  std::vector<Repair> faults;
  int cases = 0;  // The fresh ones that pass with them all. 0 if something still fails.
  std::optional<Failure> left;  // What that is, and where.
  Case left_on;
  std::map<std::uint64_t, SeenSite> sites;
  std::vector<std::uint64_t> also_at;  // Sites at which the first change would do as well.
};

// Mutation run backwards: makes one change after another, until the check passes.
class RepairSearch {
 public:
  RepairSearch(const Plan& plan, Question question, const PlaceSearch& limits,
               std::optional<Mutant> mutant)
      : plan_(plan), question_(std::move(question)), limits_(limits), mutant_(std::move(mutant)) {}

  // Empty if a change breaks the contract, or keeps the reference from running.
  [[nodiscard]] std::optional<Judged> judge(const Repair& repair, const Case& test_case) const;

  // For a failure that judge() has found with these changes.
  [[nodiscard]] Departure departure_of(const Repair& repair, const Judged& failing) const;

  // `failing` is from judge(), without changes.
  std::optional<Mending> mend(const Judged& failing, const Departure& departure);

 private:
  std::optional<Mending> mend_behind(const Mending& earlier, const Judged& failing,
                                     const Departure& departure);
  std::optional<Mending> go_on(Mending partial);
  [[nodiscard]] std::optional<Quantities> results_with(const Repair& repair, Trial& trial) const;
  // False if a factor is wanted, and none fits.
  bool fit_factor(const Repair& before, Change& change, Trial& trial) const;
  void find_equal_sites(Mending& mending, const Judged& failing) const;
  [[nodiscard]] bool mends_wrong_tensor(const Repair& all, const Repair& added,
                                        const Judged& failing) const;
  [[nodiscard]] bool gets_further(const Repair& repair, const Case& test_case,
                                  const Failure& before, bool must_hold) const;
  [[nodiscard]] Repair least_of(const Repair& earlier, Repair added, const Judged& failing,
                                bool must_hold) const;
  [[nodiscard]] bool is_no_accident(const Repair& repair, const Judged& failing) const;
  void check_on_fresh_cases(Mending& mending) const;
  [[nodiscard]] bool has_used(double share) const;

  const Plan& plan_;
  Question question_;
  PlaceSearch limits_;
  std::optional<Mutant> mutant_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace rankcheck
