#include "fuzz/reach.h"

namespace rankcheck {

std::set<std::string> names_behind(const Outcome& outcome) {
  const Failure& failure = *outcome.failure;
  if (!outcome.wrong_tensors.empty()) return outcome.wrong_tensors;
  // A slope is measured along all of a model's parameters at once.
  if (failure.is<WrongSlope>() && !failure.tensor.empty()) {
    return {failure.tensor, failure.tensor + ".*"};
  }
  return {failure.property};
}

Reach measure_reach(Pool& pool, const std::vector<Case>& cases, Question question,
                    const std::string& property) {
  const std::set<std::string> behind = question.known_wrong;
  Reach reach;
  for (const Case& test_case : cases) {
    // A property may name only the first tensor that is wrong.
    for (bool grows = true; grows;) {
      const Outcome outcome = pool.run({.test_case = test_case, .question = question}).outcome;
      reach.compared.insert(outcome.tensors.begin(), outcome.tensors.end());
      if (!outcome.failure || outcome.failure->property != property) break;
      reach.wrong.merge(names_behind(outcome));
      const std::size_t before = question.known_wrong.size();
      question.known_wrong.insert(reach.wrong.begin(), reach.wrong.end());
      grows = question.known_wrong.size() > before;
    }
  }
  return reach;
}

}  // namespace rankcheck
