#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "harness/case/likeness.h"
#include "harness/plan/habits.h"
#include "harness/plan/handling.h"
#include "harness/plan/space.h"
#include "rankcheck/declaration.h"

namespace rankcheck {

class Instrument;
class RealWorld;

// A subject with its family looked up and its declaration checked.
struct Plan {
  // With `none`, the subject on the same ranks, in float64, takes the reference's place.
  enum class Reference : std::uint8_t { family, declared, itself, none };

  Subject subject;
  Reference reference_kind = Reference::family;
  Factory reference;
  std::map<std::string, ModelFactory> models;
  Space space;     // Within the ranges that the user asked for.
  Space declared;  // All that the subject declares, for experiments.

  RealWorld* real_world = nullptr;  // Where the subject runs, if not on the simulator.
  bool on_gpu = false;
  Likeness like;
  Handling handling;
  std::shared_ptr<Habits> habits = std::make_shared<Habits>();  // Copies of a plan share them.
  // An accepted fault makes the loss wrong, so the reference's gradient is not what to expect.
  bool has_known_wrong_value = false;
  // Stands for an edit of the subject's source. It is in every run of that code that has no other
  // instrument. Real ranks run without it.
  std::shared_ptr<Instrument> edits;
  // A mutant is held to the code as it was.
  bool edits_spare_reference = false;

  [[nodiscard]] const Signature& signature() const { return space.signature; }
  // Null for a subject in C++.
  [[nodiscard]] Runtime* runtime() const { return subject.factory.runtime.get(); }
  [[nodiscard]] std::string describe_reference() const;
  // All that it declares, in the dtypes that were asked for.
  [[nodiscard]] Space space_at_any_size() const;

  [[nodiscard]] bool has_reference() const { return reference_kind != Reference::none; }
  [[nodiscard]] bool is_own_reference() const {
    return reference_kind == Reference::itself || !has_reference();
  }
  // `kind` is the present one, or one for which the subject's own code serves.
  void set_reference(Reference kind);
  // The reference is given the subject's random draws.
  [[nodiscard]] bool replays_draws() const;
  [[nodiscard]] bool has_parallelized_models() const;
  // The subject has been seen to change its own parameters, so the harness takes no step.
  [[nodiscard]] bool owns_steps() const { return habits->needs.owns_steps; }
  [[nodiscard]] bool skips(const std::string& property_or_tensor) const;
};

// For the text of --like, which may be empty. Throws UsageError.
Likeness likeness_of(const std::string& backend);

// Throws UsageError, naming the subject, and EmptySpace.
Plan make_plan(const Subject& subject, const Ranges& ranges);

}  // namespace rankcheck
