#include "harness/places/shown_places.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <ranges>

#include "harness/base/text.h"

namespace rankcheck {
namespace {

constexpr std::size_t kMostPlacesOfARun = 4;
constexpr int kLinesAround = 3;
constexpr std::size_t kLongestLine = 400;

void add_call(std::vector<Place>& places, const CallSummary& call, const std::string& what) {
  add_place(places, call.origin.place, what);
  add_place(places, call.origin.called_from, "It is called from here.");
}

void add_frames(std::vector<Place>& places, const Raised& raised) {
  for (const Frame& frame : std::views::reverse(raised.frames)) {
    if (!frame.is_users) continue;
    add_place(places, frame.place,
              places.empty() ? fmt::format("Rank {} raises {} here.", raised.rank, raised.type)
                             : "It is called from here.");
  }
}

void add_stuck_calls(std::vector<Place>& places, const std::vector<RankCalls>& trace) {
  for (int rank = 0; rank < std::ssize(trace); ++rank) {
    for (const RankCalls::Entry& entry : trace[rank].calls) {
      if (!entry.stuck) continue;
      add_place(places, entry.call.origin.place,
                fmt::format("Rank {} gets no further than this {}.", rank,
                            name_of(entry.call.operation)));
    }
  }
}

}  // namespace

void add_place(std::vector<Place>& places, const SourcePlace& where, const std::string& what) {
  const auto is_same = [&](const Place& each) {
    return each.file == where.file && each.line == where.line;
  };
  if (where.file.empty() || where.line <= 0 || std::ranges::any_of(places, is_same)) return;
  places.push_back({.file = where.file, .line = where.line, .what = what});
}

std::vector<Place> places_of_run(const Failure& failure) {
  std::vector<Place> places;
  if (const auto* raised = failure.as<Raised>()) add_frames(places, *raised);
  if (const auto* refused = failure.as<Refused>()) {
    add_call(places, refused->call, refused->backend + " refuses this call.");
  }
  if (const auto* hang = failure.as<MayHang>()) {
    add_call(places, hang->call, hang->backend + " may never complete this call.");
  }
  if (const auto* change = failure.as<ChangedBeforeWait>()) {
    add_call(places, change->call, "This call's buffer is changed before the wait.");
  }
  add_stuck_calls(places, failure.trace);
  places.resize(std::min(places.size(), kMostPlacesOfARun));
  return places;
}

void add_source(std::vector<Place>& places) {
  for (Place& place : places) {
    place.first_line = std::max(1, place.line - kLinesAround);
    place.source.clear();
    std::error_code unreadable;
    if (!std::filesystem::is_regular_file(place.file, unreadable)) continue;
    std::ifstream file(place.file);
    std::string line;
    for (int number = 1; number <= place.line + kLinesAround && std::getline(file, line);
         ++number) {
      if (number < place.first_line) continue;
      if (line.ends_with('\r')) line.pop_back();
      if (number == 1 && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
      place.source.push_back(line.substr(0, kLongestLine));
    }
  }
}

}  // namespace rankcheck
