#include "harness/case/shared_array.h"

#include <bit>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "harness/base/random.h"
#include "harness/case/array.h"

namespace rankcheck {
namespace {

// Below this, looking for an equal array costs more than it could save.
constexpr std::size_t kLeastElementsToMerge = 1 << 12;

std::uint64_t hash_of_sample(const Array& array) {
  constexpr std::size_t kSamples = 61;
  Random hash(array.data.size());
  for (std::size_t i = 0; i < array.data.size(); i += array.data.size() / kSamples) {
    hash = hash.at(std::bit_cast<std::uint64_t>(array.data[i]));
  }
  return hash.next();
}

bool have_same_bits(const Array& a, const Array& b) {
  return a.shape == b.shape && a.data.size() == b.data.size() &&
         std::memcmp(a.data.data(), b.data.data(), a.data.size() * sizeof(double)) == 0;
}

// The large arrays that exist.
class LargeArrays {
 public:
  std::shared_ptr<const Array> find_or_add(Array array) {
    const std::uint64_t hash = hash_of_sample(array);
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = by_hash_.equal_range(hash);
    for (auto each = first; each != last; ++each) {
      std::shared_ptr<const Array> known = each->second.lock();
      if (known && have_same_bits(*known, array)) return known;
    }
    if (by_hash_.size() > 2 * alive_at_last_sweep_) {
      std::erase_if(by_hash_, [](const auto& each) { return each.second.expired(); });
      alive_at_last_sweep_ = by_hash_.size();
    }
    auto added = std::make_shared<const Array>(std::move(array));
    by_hash_.emplace(hash, added);
    return added;
  }

 private:
  std::mutex mutex_;
  std::unordered_multimap<std::uint64_t, std::weak_ptr<const Array>> by_hash_;
  std::size_t alive_at_last_sweep_ = 0;
};

std::shared_ptr<const Array> stored(Array array) {
  static LargeArrays large;
  return array.data.size() < kLeastElementsToMerge ? std::make_shared<const Array>(std::move(array))
                                                   : large.find_or_add(std::move(array));
}

}  // namespace

SharedArray::SharedArray() {
  static const Array kEmpty;
  array_ = {std::shared_ptr<const Array>(), &kEmpty};
}

SharedArray::SharedArray(Array array) : array_(stored(std::move(array))) {}

SharedArray scaled(const SharedArray& array, double factor) {
  if (factor == 1) return array;
  Array result = *array;
  scale(result, factor);
  return result;
}

}  // namespace rankcheck
