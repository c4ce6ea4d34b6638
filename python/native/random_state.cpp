#include "python/native/random_state.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "harness/case/random.h"

namespace rankcheck::python {
namespace {

using Words = RandomState::Words;

class Twisters {
 public:
  // Never destroyed, as the interpreter may be gone by then.
  static Twisters& global() {
    static Twisters& twisters = *new Twisters;
    return twisters;
  }

  [[nodiscard]] std::shared_ptr<const Words> seeded_with(std::uint32_t seed) const {
    constexpr std::size_t kMargin = 2;  // Spares the position, and any padding.
    auto words = std::make_shared<Words>(blank_);
    Random random(seed);
    std::span<std::uint32_t> rest(*words);
    for (const std::span<std::uint32_t> twister : memory_) {
      std::ranges::generate(rest.subspan(kMargin, twister.size() - (2 * kMargin)),
                            [&] { return static_cast<std::uint32_t>(random.next()); });
      rest = rest.subspan(twister.size());
    }
    return words;
  }

  // Whether nothing was drawn since the last load, so that no spare Gaussian is kept either.
  [[nodiscard]] bool are_unused() const {
    if (!loaded_ || !is_all_in_memory_().cast<bool>()) return false;
    std::span<const std::uint32_t> rest(*loaded_);
    for (const std::span<std::uint32_t> twister : memory_) {
      if (!std::equal(twister.begin(), twister.end(), rest.begin())) return false;
      rest = rest.subspan(twister.size());
    }
    return true;
  }

  void load(std::uint32_t seed, std::shared_ptr<const Words> words) {
    if (!are_unused()) generators.attr("seed")(seed);
    loaded_ = std::move(words);
    std::span<const std::uint32_t> rest(*loaded_);
    for (const std::span<std::uint32_t> twister : memory_) {
      std::ranges::copy(rest.first(twister.size()), twister.begin());
      rest = rest.subspan(twister.size());
    }
  }

  py::module_ generators = py::module_::import("rankcheck._random_state");

 private:
  Twisters() {
    using Blocks = std::vector<std::pair<std::uintptr_t, std::size_t>>;
    generators.attr("seed")(0);
    for (const auto& [address, bytes] : generators.attr("memory")().cast<Blocks>()) {
      memory_.emplace_back(std::bit_cast<std::uint32_t*>(address), bytes / sizeof(std::uint32_t));
      blank_.insert(blank_.end(), memory_.back().begin(), memory_.back().end());
    }
  }

  py::object is_all_in_memory_ = generators.attr("is_all_in_memory");
  std::vector<std::span<std::uint32_t>> memory_;
  Words blank_;
  std::shared_ptr<const Words> loaded_;
};

}  // namespace

void RandomState::seed(std::uint32_t value) {
  seed_ = value;
  seeded_ = Twisters::global().seeded_with(value);
  saved_.reset();
  restore();
}

void RandomState::save() {
  const Twisters& twisters = Twisters::global();
  if (saved_ || !twisters.are_unused()) saved_ = keep(twisters.generators.attr("save")());
}

void RandomState::restore() const {
  if (saved_) {
    Twisters::global().generators.attr("restore")(*saved_);
  } else {
    Twisters::global().load(seed_, seeded_);
  }
}

}  // namespace rankcheck::python
