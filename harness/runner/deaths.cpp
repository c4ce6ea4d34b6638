#include "harness/runner/deaths.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include "harness/base/process.h"
#include "harness/base/text.h"
#include "harness/report/words/failures.h"

namespace rankcheck {

bool is_killed_from_outside(const Failure& failure) {
  const auto* crash = failure.as<Crashed>();
  return crash != nullptr && has_item(std::array{SIGKILL, SIGTERM, SIGINT, SIGHUP}, crash->signal);
}

bool DeathLog::has_seen(const Failure& failure) const {
  return std::ranges::any_of(crashes_,
                             [&](const Failure& each) { return each.same_fault_as(failure); });
}

std::string DeathLog::add(const Death& death) {
  constexpr std::int64_t kMegabyte = 1'000'000;
  if (death.failure.is<Crashed>() && !is_killed_from_outside(death.failure)) {
    crashes_.push_back(death.failure);
  }
  const MachineMemory memory = machine_memory();
  const std::string own = death.peak_bytes == 0 ? "This"
                                                : fmt::format("It had used up to {} MB, and this",
                                                              death.peak_bytes / kMegabyte);
  return fmt::format(
      "a process was lost, and its case then ran to its end in a new one. {} {} machine now has {} "
      "of "
      "{} MB in use",
      describe(death.failure), own, memory.used_bytes / kMegabyte, memory.total_bytes / kMegabyte);
}

}  // namespace rankcheck
