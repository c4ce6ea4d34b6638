#include "harness/search/fault.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cstdint>
#include <regex>
#include <set>
#include <tuple>
#include <vector>
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "harness/case/values.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

constexpr std::int64_t kTiny = 4;

std::vector<std::int64_t> levels_of(const Case& test_case) {
  const auto any_input = [&](const auto& is_such) {
    return std::ranges::any_of(test_case.inputs,
                               [&](const auto& input) { return is_such(input.second); });
  };
  int rows = 0;
  for (const Step& step : test_case.steps) rows = std::max(rows, std::ranges::max(step.rows));
  std::vector<std::int64_t> levels{std::max(test_case.world_size(), 3),
                                   std::max<std::int64_t>(rows, kTiny),
                                   std::ssize(test_case.steps),
                                   is_uneven(test_case),
                                   has_empty_rank(test_case),
                                   test_case.group_size > 0,
                                   test_case.nodes() > 1,
                                   std::ranges::any_of(test_case.steps, &Step::eval),
                                   test_case.dtype != Dtype::float64,
                                   is_half(test_case.dtype),
                                   has_strided_input(test_case),
                                   test_case.upstream_layout != Layout::contiguous,
                                   any_input([](const Values& values) {
                                     return is_special(values.recipe) &&
                                            values.recipe != Recipe::one_hot;
                                   })};
  for (const auto& [name, size] : test_case.dims) levels.push_back(std::max(size, kTiny));
  for (const auto& [axis, size] : test_case.axis_sizes) levels.push_back(size > 1 ? 1 : 0);
  return levels;
}

std::string without_particulars(const std::string& message) {
  constexpr std::size_t kLongest = 200;
  static const std::regex particular(
      R"(\[[^\]]*\]|\([-\d., ]*\)|0x[\da-f]+|\b(b?float\d*|double|half|nan|inf)\b|-?\d[\d.]*(e[-+]?\d+)?)",
      std::regex::icase);
  static const std::regex several("#([ ,x]*#)+");
  const std::string first_line = message.substr(0, std::min(message.find('\n'), 4 * kLongest));
  return std::regex_replace(std::regex_replace(first_line, particular, "#"), several, "#")
      .substr(0, kLongest);
}

using Line = std::tuple<std::string, int, int>;  // With the subject's own line that led there.

const CallSummary* stuck_call(const RankCalls& rank) {
  const auto first = std::ranges::find(rank.calls, true, &RankCalls::Entry::stuck);
  return first == rank.calls.end() || first->call.origin.by_training_loop ? nullptr : &first->call;
}

const Frame* raising_frame(const Raised& raised) {
  const auto& frames = raised.frames;
  const auto own = std::find_if(frames.rbegin(), frames.rend(), std::mem_fn(&Frame::is_users));
  return own == frames.rend() ? nullptr : &*own;
}

std::set<Line> lines_of(const Failure& failure) {
  std::set<Line> lines;
  const auto* raised = failure.as<Raised>();
  if (const Frame* frame = raised == nullptr ? nullptr : raising_frame(*raised)) {
    lines.emplace(frame->place.file, frame->place.line, 0);
  }
  for (const RankCalls& rank : failure.trace) {
    const CallSummary* call = stuck_call(rank);
    if (call == nullptr || call->origin.place.file.empty()) continue;
    lines.emplace(call->origin.place.file, call->origin.place.line, call->origin.called_from.line);
  }
  return lines;
}

}  // namespace

// With more ranks, one fault can leave them stuck at more lines.
bool has_same_origin(const Failure& one, const Failure& other) {
  const std::set<Line> a = lines_of(one);
  const std::set<Line> b = lines_of(other);
  const bool lines_decide = !a.empty() && !b.empty() && !one.is<Raised>();
  return (std::ranges::includes(a, b) || std::ranges::includes(b, a)) &&
         (lines_decide || origin_of(one) == origin_of(other));
}

std::string fingerprint_of(const Failure& failure) {
  const std::string cause = failure.shown_cause();
  if (const auto* raised = failure.as<Raised>()) {
    return cause + " " + raised->type +
           (raised->frames.empty() ? "" : " in " + raised->frames.back().function);
  }
  if (const auto* refused = failure.as<Refused>()) return cause + " " + refused->backend;
  if (const auto* crash = failure.as<Crashed>()) return cause + " " + what_it_does(*crash);
  return cause.empty() ? failure.property + " " + failure.tensor : cause;
}

std::string origin_of(const Failure& failure) {
  if (const auto* raised = failure.as<Raised>()) {
    const Frame* own = raising_frame(*raised);
    return (own == nullptr ? "" : own->code + ": ") + without_particulars(raised->message);
  }
  if (const auto* refused = failure.as<Refused>()) return name_of(refused->call.operation);
  if (const auto* hang = failure.as<MayHang>()) return hang->reason;
  if (const auto* buffers = failure.as<BuffersDiffer>()) return name_of(buffers->operation);
  if (const auto* change = failure.as<ChangedBeforeWait>()) return name_of(change->call.operation);
  std::set<std::string> stuck;
  for (const RankCalls& rank : failure.trace) {
    const CallSummary* call = stuck_call(rank);
    if (call == nullptr) continue;
    stuck.insert(is_point_to_point(call->operation) ? "send or recv" : name_of(call->operation));
  }
  return fmt::format("{}", fmt::join(stuck, ", "));
}

bool has_traits_of(const Case& larger, const Case& smaller) {
  return std::ranges::equal(levels_of(larger), levels_of(smaller), std::greater_equal());
}

bool is_same_fault(const std::string& signature, const Case& smallest,
                   const std::string& other_signature, const Case& other_smallest) {
  return signature == other_signature &&
         (has_traits_of(smallest, other_smallest) || has_traits_of(other_smallest, smallest));
}

}  // namespace rankcheck
