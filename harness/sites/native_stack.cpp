#include "harness/sites/native_stack.h"

#include <c10/util/Type.h>
#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <span>

#include "harness/sites/site.h"
#include "harness/calls/rank_context.h"

namespace rankcheck {
namespace {

using AddressRanges = std::vector<std::pair<std::uintptr_t, std::uintptr_t>>;

int add_if_libtorch(dl_phdr_info* library, std::size_t /*size*/, void* ranges) {
  const std::string name = std::filesystem::path(library->dlpi_name).filename();
  if (!name.starts_with("libtorch") && !name.starts_with("libc10")) return 0;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if ((segment.p_flags & PF_X) == 0) continue;
    const std::uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    static_cast<AddressRanges*>(ranges)->emplace_back(start, start + segment.p_memsz);
  }
  return 0;
}

bool is_in_libtorch(std::uintptr_t address) {
  static const AddressRanges ranges = [] {
    AddressRanges found;
    dl_iterate_phdr(add_if_libtorch, &found);
    return found;
  }();
  return std::ranges::any_of(
      ranges, [&](const auto& range) { return range.first <= address && address < range.second; });
}

// From the inside, the stack holds the tap, the dispatcher, and the callers up to where the rank
// began. In a backward pass, the subject's own code has autograd's engine further out.
struct Walk {
  std::uintptr_t tap_began = 0;
  std::uintptr_t rank_began = 0;
  bool passed_tap = false;
  bool reached_engine = false;
  std::vector<std::uintptr_t> callers;
};

_Unwind_Reason_Code visit(_Unwind_Context* frame, void* state) {
  Walk& walk = *static_cast<Walk*>(state);
  if (_Unwind_GetCFA(frame) > walk.rank_began) return _URC_END_OF_STACK;
  if (_Unwind_GetCFA(frame) < walk.tap_began) return _URC_NO_REASON;
  const std::uintptr_t address = _Unwind_GetIP(frame);
  if (is_in_libtorch(address)) {
    walk.passed_tap = true;
    walk.reached_engine = !walk.callers.empty();
  } else if (walk.passed_tap) {
    walk.callers.push_back(address);
  }
  return _URC_NO_REASON;
}

}  // namespace

std::vector<std::uintptr_t> callers_of_op(const TappedOp& op) {
  // A collective is dispatched by inline code, so no frame of LibTorch need lie next to the tap.
  Walk walk{.tap_began = reinterpret_cast<std::uintptr_t>(&op),
            .rank_began = reinterpret_cast<std::uintptr_t>(&RankContext::current()),
            .passed_tap = is_collective(op)};
  _Unwind_Backtrace(visit, &walk);
  if (in_backward() && !walk.reached_engine) return {};
  return walk.callers;
}

std::string function_among(const std::vector<std::uintptr_t>& callers) {
  static const std::regex of_library("^_ZZ?N?K?(2at|3c10|4c10d|5torch|St|9rankcheck11RankProgram)");
  for (const std::uintptr_t address : callers) {
    Dl_info symbol{};
    dladdr(reinterpret_cast<void*>(address - 1), &symbol);  // NOLINT(performance-no-int-to-ptr)
    if (symbol.dli_sname == nullptr || std::regex_search(symbol.dli_sname, of_library)) continue;
    std::string name = c10::demangle(symbol.dli_sname);
    if (name.starts_with("_Z")) continue;  // A library's template that is beyond the demangler.
    name.erase(std::min(name.find_first_of("(<["), name.size()));
    const std::size_t scope = name.rfind(':');
    name.erase(0, scope == std::string::npos ? 0 : scope + 1);
    if (name != "play_rank") return name;
  }
  return "";
}

}  // namespace rankcheck
