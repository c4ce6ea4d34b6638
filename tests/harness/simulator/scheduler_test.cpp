#include "harness/simulator/scheduler.h"

#include <gmock/gmock.h>
#include <sched.h>

#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

namespace rankcheck {
namespace {

TEST(Scheduler, RanksReturnToOneCoreAfterALibraryFreesThem) {
  constexpr int kRanks = 3;
  Scheduler(kRanks, 0, {}).run([](int /*rank*/) {
    cpu_set_t all{};
    std::memset(&all, 0xff, sizeof(all));
    sched_setaffinity(0, sizeof(all), &all);
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  std::vector<int> cores(kRanks);
  Scheduler(kRanks, 0, {}).run([&](int rank) {
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    cores[rank] = CPU_COUNT(&allowed);
  });
  EXPECT_THAT(cores, testing::Each(1));
}

}  // namespace
}  // namespace rankcheck
