#include "harness/oracle/cause.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace rankcheck {
namespace {

std::vector<Cause>& causes() {
  static std::vector<Cause> all;
  return all;
}

}  // namespace

bool register_cause(Cause cause) {
  causes().push_back(std::move(cause));
  std::ranges::sort(causes(), {}, &Cause::order);
  return true;
}

Diagnosis diagnose(Investigation& investigation) {
  for (const Cause& cause : causes()) {
    if (std::optional<Diagnosis> diagnosis = cause.establish(investigation)) {
      diagnosis->cause = cause.name;
      return *diagnosis;
    }
  }
  throw std::logic_error("the last cause must always fit");
}

std::optional<PairMap> draw_cause(const std::string& name, const Plan& plan,
                                  const Case& test_case) {
  const auto cause = std::ranges::find(causes(), name, &Cause::name);
  return cause != causes().end() && cause->draw ? cause->draw(plan, test_case) : std::nullopt;
}

}  // namespace rankcheck
