#include "harness/sites/native_stack.h"

#include <c10/util/Type.h>
#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>

#include "harness/base/plugin.h"
#include "harness/calls/rank_context.h"
#include "harness/sites/lines/lines.h"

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

// "a::b" for "void a::b<int>(int)::{lambda()#1}::operator()() const".
std::string qualified_name(std::string demangled) {
  int depth = 0;
  std::erase_if(demangled, [&](char letter) {
    depth += letter == '<' ? 1 : 0;
    return letter == '>' ? depth-- > 0 : depth > 0;
  });
  demangled.erase(std::min(demangled.find_first_of("(["), demangled.size()));
  const std::size_t after_type = demangled.rfind(' ', demangled.find("operator"));
  return after_type == std::string::npos ? demangled : demangled.substr(after_type + 1);
}

bool is_of_a_library(const std::string& name) {
  // The last is a template that is beyond the demangler.
  constexpr std::array kPrefixes{"at::", "c10::", "c10d::", "torch::", "std::", "_Z"};
  return std::ranges::any_of(kPrefixes, [&](const char* each) { return name.starts_with(each); });
}

bool is_the_harness(const std::string& name) {
  return name.starts_with("rankcheck::TrainingLoop") || name == "rankcheck::play_rank";
}

// Templates and inline functions are compiled into the subject, but lie in installed headers.
SourcePlace own_line_at(std::uintptr_t address) {
  static const auto lines_at =
      has_plugin("lines") ? reinterpret_cast<LinesAt>(dlsym(load_plugin("lines"), kLinesAtSymbol))
                          : nullptr;
  std::vector<SourcePlace> places;
  if (lines_at != nullptr) lines_at(address, places);
  const auto own = std::ranges::find_if(places, [](const SourcePlace& place) {
    return place.file.find("/include/") == std::string::npos;
  });
  return own == places.end() ? SourcePlace() : *own;
}

}  // namespace

std::vector<std::uintptr_t> callers_of_op(const TappedOp& op) {
  // A collective is dispatched by inline code, so no frame of LibTorch need lie next to the tap.
  Walk walk{.tap_began = reinterpret_cast<std::uintptr_t>(&op),
            .rank_began = reinterpret_cast<std::uintptr_t>(&RankContext::current()),
            .passed_tap = op.is_collective()};
  _Unwind_Backtrace(visit, &walk);
  if (in_backward() && !walk.reached_engine) return {};
  return walk.callers;
}

NativeCaller subjects_caller(const std::vector<std::uintptr_t>& callers) {
  NativeCaller caller;
  for (const std::uintptr_t after_call : callers) {
    const std::uintptr_t address = after_call - 1;
    Dl_info symbol{};
    dladdr(reinterpret_cast<void*>(address), &symbol);  // NOLINT(performance-no-int-to-ptr)
    const std::string name =
        symbol.dli_sname == nullptr ? "" : qualified_name(c10::demangle(symbol.dli_sname));
    if (is_the_harness(name)) break;
    if (caller.place.file.empty()) caller.place = own_line_at(address);
    if (name.empty() || is_of_a_library(name)) continue;
    caller.function = name.substr(name.rfind(':') + 1);
    break;
  }
  return caller;
}

}  // namespace rankcheck
