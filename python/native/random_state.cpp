#include "python/native/random_state.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "harness/base/random.h"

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
    constexpr int kMargin = 2;  // Spares the position, and any padding.
    auto words = std::make_shared<Words>(blank_);
    Random random(seed);
    for (std::vector<std::uint32_t>& twister : *words) {
      std::generate(twister.begin() + kMargin, twister.end() - kMargin,
                    [&] { return static_cast<std::uint32_t>(random.next()); });
    }
    return words;
  }

  // Whether nothing was drawn since the last load, so that no spare Gaussian is kept either.
  [[nodiscard]] bool are_unused() const {
    const auto same = [](const auto& now, const auto& then) {
      return std::equal(now.begin(), now.end(), then.begin());
    };
    return loaded_ && is_all_in_memory_().cast<bool>() &&
           std::ranges::equal(memory_, *loaded_, same);
  }

  void load(std::uint32_t seed, std::shared_ptr<const Words> words) {
    if (!are_unused()) generators.attr("seed")(seed);
    loaded_ = std::move(words);
    for (std::size_t i = 0; i < memory_.size(); ++i) {
      std::ranges::copy((*loaded_)[i], memory_[i].begin());
    }
  }

  py::module_ generators = py::module_::import("rankcheck._random_state");

 private:
  Twisters() {
    using Blocks = std::vector<std::pair<std::uintptr_t, std::size_t>>;
    generators.attr("seed")(0);
    for (const auto& [address, bytes] : generators.attr("memory")().cast<Blocks>()) {
      memory_.emplace_back(std::bit_cast<std::uint32_t*>(address), bytes / sizeof(std::uint32_t));
      blank_.emplace_back(memory_.back().begin(), memory_.back().end());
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
