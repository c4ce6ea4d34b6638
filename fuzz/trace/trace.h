#pragma once

#include <cstdint>
#include <memory>
#include <unordered_set>

namespace rankcheck {

class Instrument;

// What a subject did in one run, on all ranks together, as hashes.
class Trace {
 public:
  using Hashes = std::unordered_set<std::uint64_t>;

  Trace();

  [[nodiscard]] Instrument* instrument() const { return instrument_.get(); }

  // Blocks of code that was compiled with -fsanitize-coverage=trace-pc, and the sites of ops.
  [[nodiscard]] const Hashes& places() const { return places_; }
  // Which op followed which, and the dtypes and strides of what collectives carried.
  [[nodiscard]] const Hashes& events() const { return events_; }

 private:
  Hashes places_;
  Hashes events_;
  std::shared_ptr<Instrument> instrument_;
};

}  // namespace rankcheck
