#include "harness/oracle/cause.h"

#include "harness/base/text.h"
#include "harness/oracle/model_parallel.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace rankcheck {
namespace {

std::vector<Cause>& causes() {
  static std::vector<Cause> all;
  return all;
}

std::string name_wrong_terms(Trial& trial) {
  std::array<std::vector<std::string>, 2> right_and_wrong;
  const std::vector<Comparison>& wrong = trial.mismatches();
  if (wrong.empty() || wrong.front().expected->key.kind != Kind::loss) return "";
  for (const Quantity& each : trial.reference().quantities().all) {
    if (each.key.kind != Kind::term || each.key.step != wrong.front().expected->key.step ||
        trial.got().find(each.key) == nullptr) {
      continue;
    }
    const bool is_wrong = std::ranges::count(wrong, &each, &Comparison::expected) > 0;
    right_and_wrong.at(is_wrong ? 1 : 0).push_back(each.key.name);
  }
  const auto& [rights, wrongs] = right_and_wrong;
  if (rights.empty() || wrongs.empty()) return "";
  return fmt::format("\nOf its terms, {} {} wrong, and {} {} right.", spoken_list(wrongs),
                     wrongs.size() == 1 ? "is" : "are", spoken_list(rights),
                     rights.size() == 1 ? "is" : "are");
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
      diagnosis->message += name_wrong_terms(*investigation.anchor().trial);
      if (looks_model_parallel(*investigation.anchor().trial)) {
        diagnosis->message += "\n" + capitalised(std::string(kDeclareAMesh)) + ".";
      }
      return *diagnosis;
    }
  }
  throw std::logic_error("the last cause must always fit");
}

std::string restate_cause(const std::string& name, const Witness& witness) {
  const auto cause = std::ranges::find(causes(), name, &Cause::name);
  return cause != causes().end() && cause->restate ? cause->restate(witness)
                                                   : describe(witness.failure);
}

std::optional<PairMap> draw_cause(const std::string& name, const Plan& plan,
                                  const Case& test_case) {
  const auto cause = std::ranges::find(causes(), name, &Cause::name);
  return cause != causes().end() && cause->draw ? cause->draw(plan, test_case) : std::nullopt;
}

}  // namespace rankcheck
