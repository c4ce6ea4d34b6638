#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "harness/oracle/neutralise.h"
#include "harness/oracle/outcome.h"

namespace rankcheck {

// A case on which the subject gives wrong numbers.
struct Witness {
  std::shared_ptr<Trial> trial;
  Failure failure;

  [[nodiscard]] const Case& test_case() const { return trial->test_case; }
};

// The experiments that causes share. A found case may be tiny, symmetric or in low precision, and
// then looks like what it is not. So everything about it that the failure does not need is first
// made generic, within all that the subject declares.
class Investigation {
 public:
  enum class Result : std::uint8_t { holds, fails, unclear };

  Investigation(const Plan& plan, Question question, Witness found);

  const Plan& plan;

  [[nodiscard]] const Witness& found() const { return found_; }
  [[nodiscard]] const Witness& anchor() const { return anchor_; }
  // The traits without which the anchor holds, each with the account of its neutralisation.
  [[nodiscard]] const std::map<Trait, std::vector<std::string>>& needs() const { return needs_; }

  // The anchor, and fresh cases of other sizes on which the same tensor fails. With `vary_options`
  // they also have other options, where they then still fail.
  const std::vector<Witness>& witnesses(bool vary_options);

  // Set if the case fails in its numbers.
  std::optional<Witness> attempt(const Case& test_case, const RunOptions& options = {}) const;
  // Whether the case is judged, conclusively, and nothing fails.
  [[nodiscard]] bool holds_on(const Case& test_case, const RunOptions& options = {}) const;

 private:
  Result run(const Case& test_case, const RunOptions& options, Witness& witness) const;
  Result run_until_it_fails(Case test_case, Trait trait, Witness& witness) const;
  void neutralise_anchor();
  [[nodiscard]] bool is_too_large(const Case& test_case) const;

  Question question_;
  Witness found_;
  Witness anchor_;
  std::map<Trait, std::vector<std::string>> needs_;
  std::map<bool, std::vector<Witness>> witnesses_;
};

}  // namespace rankcheck
