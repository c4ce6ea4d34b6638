#include "fuzz/source.h"

#include <dlfcn.h>
#include <optional>
#include <semaphore>
#include <thread>
#include <utility>
#include "fuzz/libfuzzer/driver.h"
#include "fuzz/mutator.h"
#include "fuzz/rare_places.h"
#include "harness/base/plugin.h"
#include "harness/record/serial.h"
#include "harness/search/generator.h"

namespace rankcheck {
namespace {

static_assert(kFeatureCount <= kDriverCounters);

class BlindSource final : public Source {
 public:
  BlindSource(const Space& space, const std::vector<Entry>& entries, std::uint64_t seed)
      : space_(space), entries_(entries), random_(seed) {}

  Case next() override {
    if (entries_.empty()) return generate_case(space_, random_.next(), 0);
    const auto any = [&]() -> const Case& {
      return entries_[random_.below(entries_.size())].test_case;
    };
    const Case& first = any();
    return random_.below(2) == 0 ? mutate_case(space_, first, random_)
                                 : cross_cases(space_, first, any(), random_);
  }

  void tell(const Features& /*features*/) override {}

 private:
  const Space& space_;
  const std::vector<Entry>& entries_;
  Random random_;
};

// libFuzzer wants to own the loop, so it gets a thread, which runs only while the worker's waits.
class GuidedSource final : public Source {
 public:
  GuidedSource(const Space& space, const std::vector<Entry>& entries, std::uint64_t seed)
      : space_(space), entries_(entries), random_(seed) {
    void* module = load_plugin("libfuzzer");
    std::thread([this, drive = reinterpret_cast<decltype(&rankcheck_drive)>(
                           dlsym(module, "rankcheck_drive"))] {
      drivers_turn_.acquire();
      drive({.run = std::bind_front(&GuidedSource::run, this),
             .vary = std::bind_front(&GuidedSource::vary, this),
             .seed = static_cast<std::uint32_t>(random_.next())});
    }).detach();
  }

  Case next() override {
    drivers_turn_.release();
    workers_turn_.acquire();
    return *std::exchange(proposed_, std::nullopt);
  }

  void tell(const Features& features) override { told_ = features; }

 private:
  // libFuzzer begins with inputs of its own, which are no cases.
  static std::optional<Case> decoded(Driver::View input) {
    const Json json = Json::from_cbor(input, true, /*allow_exceptions=*/false);
    return json.is_object() ? std::optional(json.get<Case>()) : std::nullopt;
  }

  // The entries go in first, with the features that they are known to have.
  Driver::Bytes vary(Driver::View input, Driver::View other) {
    const std::optional<Case> first = decoded(input);
    const std::optional<Case> second = decoded(other);
    is_seeding_ = seeded_ < entries_.size();
    if (is_seeding_) {
      proposed_ = entries_[seeded_++].test_case;
    } else if (!first) {
      proposed_ = generate_case(space_, random_.next(), 0);
    } else {
      // libFuzzer asks for a cross-over half of the time, which is more than they are worth.
      proposed_ = second && random_.below(3) == 0 ? cross_cases(space_, *first, *second, random_)
                                                  : mutate_case(space_, *first, random_);
    }
    return Json::to_cbor(*proposed_);
  }

  Features run(Driver::View /*input*/) {
    if (!proposed_) return {};
    if (is_seeding_) return entries_[seeded_ - 1].features;
    workers_turn_.release();
    drivers_turn_.acquire();
    return told_;
  }

  const Space& space_;
  const std::vector<Entry>& entries_;
  Random random_;
  std::size_t seeded_ = 0;
  bool is_seeding_ = false;
  std::optional<Case> proposed_;
  Features told_;
  std::binary_semaphore drivers_turn_{0};
  std::binary_semaphore workers_turn_{0};
};

// Most cases are changes of those that have reached rare places. The others come from `broad`.
class FocusedSource final : public Source {
 public:
  FocusedSource(const Space& space, const std::vector<Entry>& entries, std::uint64_t seed,
                std::unique_ptr<Source> broad)
      : space_(space), broad_(std::move(broad)), random_(Random(seed).at("focus")) {
    for (const Entry& entry : entries)
      rare_.add(entry.test_case, entry.features, /*was_picked=*/false);
  }

  Case next() override {
    constexpr int kOneBroadIn = 4;
    const std::optional<Case> rare =
        random_.below(kOneBroadIn) == 0 ? std::nullopt : rare_.pick(random_);
    is_broad_ = !rare;
    return latest_ = rare ? change_case(space_, *rare, random_) : broad_->next();
  }

  void tell(const Features& features) override {
    rare_.add(latest_, features, !is_broad_);
    if (is_broad_) broad_->tell(features);
  }

 private:
  const Space& space_;
  std::unique_ptr<Source> broad_;
  Random random_;
  RarePlaces rare_;
  Case latest_;
  bool is_broad_ = false;
};

}  // namespace

bool has_libfuzzer() {
  return has_plugin("libfuzzer");
}

std::unique_ptr<Source> make_source(const Space& space, const std::vector<Entry>& entries,
                                    std::uint64_t seed, bool guided) {
  std::unique_ptr<Source> broad;
  if (guided) {
    broad = std::make_unique<GuidedSource>(space, entries, seed);
  } else {
    broad = std::make_unique<BlindSource>(space, entries, seed);
  }
  return std::make_unique<FocusedSource>(space, entries, seed, std::move(broad));
}

}  // namespace rankcheck
