#include "fuzz/libfuzzer/driver.h"

#include <algorithm>
#include <array>
#include <string>

namespace rankcheck {

extern "C" int LLVMFuzzerRunDriver(int* count, char*** words,
                                   int (*run)(const std::uint8_t*, std::size_t));

namespace {

const Driver* current = nullptr;

[[gnu::used,
  gnu::section("__libfuzzer_extra_counters")]] std::array<std::uint8_t, kDriverCounters> counters;

int run_input(const std::uint8_t* data, std::size_t size) {
  for (const std::uint32_t feature : current->run({data, size})) counters[feature] = 1;
  return 0;
}

std::size_t copy_out(const Driver::Bytes& bytes, std::uint8_t* out, std::size_t room) {
  if (bytes.size() > room) return 0;
  std::ranges::copy(bytes, out);
  return bytes.size();
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned /*seed*/) {
  return copy_out(current->vary({data, size}, {}), data, room);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size,
                                                 const std::uint8_t* other, std::size_t other_size,
                                                 std::uint8_t* out, std::size_t room,
                                                 unsigned /*seed*/) {
  return copy_out(current->vary({data, size}, {other, other_size}), out, room);
}

extern "C" void rankcheck_drive(const Driver& driver) {
  current = &driver;
  std::vector<std::string> flags{"rankcheck",
                                 "-seed=" + std::to_string(driver.seed >> 1 | 1),
                                 "-max_len=65536",
                                 "-len_control=0",
                                 "-mutate_depth=2",
                                 "-reduce_inputs=0",
                                 "-exact_artifact_path=/dev/null",
                                 "-report_slow_units=1000000000"};
  // The supervisor watches the worker, and Python has its own use for some signals.
  for (const char* off :
       {"verbosity", "timeout", "rss_limit_mb", "malloc_limit_mb", "detect_leaks", "print_funcs",
        "handle_segv", "handle_bus", "handle_abrt", "handle_ill", "handle_fpe", "handle_trap",
        "handle_int", "handle_term", "handle_xfsz", "handle_usr1", "handle_usr2"}) {
    flags.push_back(std::string("-") + off + "=0");
  }
  std::vector<char*> words;
  words.reserve(flags.size());
  for (std::string& flag : flags) words.push_back(flag.data());
  auto count = static_cast<int>(words.size());
  char** first = words.data();
  LLVMFuzzerRunDriver(&count, &first, run_input);
}

}  // namespace rankcheck
