#include "harness/report/words/calls.h"

#include <fmt/ranges.h>
#include <filesystem>

namespace rankcheck {
namespace {

std::string short_place(const SourcePlace& place) {
  return fmt::format("{}:{}", std::filesystem::path(place.file).filename().string(), place.line);
}

// With a space before it, unless it is empty.
std::string where(const CallOrigin& origin) {
  if (origin.by_training_loop) return " in the averaging of gradients that follows the step";
  std::string text;
  if (!origin.place.file.empty()) text = " at " + short_place(origin.place);
  if (!origin.called_from.file.empty()) text += " (from " + short_place(origin.called_from) + ")";
  if (origin.in_backward) text += text.empty() ? " in backward" : ", in backward";
  return text;
}

}  // namespace

std::string describe(const BufferSummary& buffer) {
  std::string text = fmt::format("{} {}", buffer.shape, buffer.dtype);
  if (!buffer.strides.empty()) text += fmt::format(" with strides {}", buffer.strides);
  return text;
}

std::string describe(const CallSummary& call) {
  std::vector<std::string> arguments;
  if (call.buffer) arguments.push_back(describe(*call.buffer));
  if (!call.reduction.empty()) arguments.push_back(call.reduction);
  if (call.peer) {
    const char* role = call.operation == Operation::send ? "to rank" : "from rank";
    arguments.push_back(
        fmt::format("{} {}", is_rooted(call.operation) ? "root" : role, *call.peer));
  }
  if (call.tag != 0) arguments.push_back(fmt::format("tag {}", call.tag));
  if (!call.members.empty()) arguments.push_back(fmt::format("group {}", call.members));
  return fmt::format("{}({}){}", name_of(call.operation), fmt::join(arguments, ", "),
                     where(call.origin));
}

std::string describe(const CallWarning& warning) {
  return fmt::format("{}: {}{}", warning.problem, name_of(warning.operation),
                     where(warning.origin));
}

std::vector<RankTrace> in_words(const std::vector<RankCalls>& trace) {
  std::vector<RankTrace> ranks;
  for (const RankCalls& rank : trace) {
    RankTrace& told = ranks.emplace_back(RankTrace{.finished = rank.finished});
    for (const auto& [ordinal, call, stuck] : rank.calls) {
      told.calls.push_back({.ordinal = ordinal, .text = describe(call), .stuck = stuck});
    }
  }
  return ranks;
}

std::string describe(const std::vector<RankTrace>& trace) {
  std::string text;
  for (std::size_t rank = 0; rank < trace.size(); ++rank) {
    text += fmt::format("rank {}{}:{}\n", rank, trace[rank].finished ? ", finished" : "",
                        trace[rank].calls.empty() ? " made no calls" : "");
    for (const RankTrace::Call& call : trace[rank].calls) {
      text += fmt::format("  {} call {}: {}\n", call.stuck ? '>' : ' ', call.ordinal, call.text);
    }
  }
  return text;
}

}  // namespace rankcheck
