#include "fuzz/rare_places.h"

#include <memory>

namespace rankcheck {
namespace {

// Changing the latest cases, and not the first, lets several changes add up within a branch.
constexpr std::int64_t kCasesOfAPlace = 16;
constexpr std::int64_t kCommonIfOneIn = 4;
constexpr std::int64_t kCasesToTellRarity = 64;

}  // namespace

void RarePlaces::add(const Case& test_case, const Features& features, bool was_picked) {
  if (features.empty()) return;
  if (!was_picked) ++unaided_cases_;
  const auto kept = std::make_shared<const Case>(test_case);
  for (const Feature feature : features) {
    if (!is_place(feature)) continue;
    Place& place = places_[feature];
    if (!was_picked) ++place.unaided_hits;
    if (place.hits < kCasesOfAPlace) place.cases.emplace_back();
    place.cases[place.hits++ % kCasesOfAPlace] = kept;
  }
}

std::optional<Case> RarePlaces::pick(Random& random) {
  if (unaided_cases_ < kCasesToTellRarity) return std::nullopt;
  Place* chosen = nullptr;
  double total = 0;
  for (auto& [feature, place] : places_) {
    if (place.unaided_hits * kCommonIfOneIn > unaided_cases_) continue;
    const auto effort = static_cast<double>(place.hits + place.picks);
    const double weight = 1 / (effort * effort);
    total += weight;
    if (random.uniform() * total <= weight) chosen = &place;
  }
  if (chosen == nullptr) return std::nullopt;
  ++chosen->picks;
  return *chosen->cases[random.below(chosen->cases.size())];
}

}  // namespace rankcheck
