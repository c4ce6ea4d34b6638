#pragma once

#include <gtest/gtest.h>
#include <rankcheck/check.h>

#include <algorithm>
#include <string>

namespace rankcheck {

// EXPECT_TRUE(rankcheck::passes(subject, {.cases = 100})). A failure shows the shrunk case and its
// cause.
inline testing::AssertionResult passes(const Subject& subject, const Settings& settings = {}) {
  const SubjectResult result = check(subject, settings);
  return testing::AssertionResult(result.verdict == Verdict::pass) << "\n" << describe(result);
}

// For a subject that RANKCHECK_SUBJECT has registered.
inline testing::AssertionResult passes(const std::string& name, const Settings& settings = {}) {
  const auto subject = std::ranges::find(registered_subjects(), name, &Subject::name);
  if (subject != registered_subjects().end()) return passes(*subject, settings);
  return testing::AssertionFailure() << "no subject is registered as " << name;
}

}  // namespace rankcheck
