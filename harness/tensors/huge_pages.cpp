#include "harness/tensors/huge_pages.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <memory>

namespace rankcheck {
namespace {

class AdvisingAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    c10::DataPtr block = usual_->allocate(bytes);
    advise_huge_pages(block.get(), bytes);
    return block;
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return usual_->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    usual_->copy_data(to, from, bytes);
  }

 private:
  c10::Allocator* usual_ = c10::GetCPUAllocator();
};

}  // namespace

void advise_huge_pages(void* block, std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, block, bytes) != nullptr) {
    madvise(block, bytes - (bytes % kHugePage), MADV_HUGEPAGE);
  }
}

void use_huge_pages_for_tensors() {
  // Tensors that outlive main() still point to it.
  static auto* const allocator = new AdvisingAllocator();
  c10::SetCPUAllocator(allocator);
}

}  // namespace rankcheck
