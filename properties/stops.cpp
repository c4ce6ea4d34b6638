#include "properties/stops.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "harness/base/text.h"

namespace rankcheck {
namespace {

// Each costs a few runs, and is tried only on a case that would otherwise fail.
constexpr std::size_t kMostCandidates = 24;

// What goes into a collective as it is, or gets to the loss through one alone, is the classic way
// to lose other ranks' gradient.
bool is_intended(const Stop& stop) {
  if (stop.is_declared) return stop.is_used_locally || stop.feeds_collective || stop.leaves_torch;
  return !stop.is_sent && (stop.is_used_locally || (stop.leaves_torch && !stop.feeds_collective));
}

bool is_cut(const Stop& stop) {
  return !is_intended(stop) && stop.feeds_collective;
}

// In x + (total(x.detach()) - x.detach()), the second stop is a part of the same loss.
void add_twins_of_sent(std::vector<Stop>& stops) {
  std::vector<const Array*> sent;
  for (const Stop& stop : stops) {
    if (stop.is_sent && !stop.is_declared) sent.push_back(&stop.value);
  }
  for (Stop& stop : stops) {
    stop.is_sent |=
        std::ranges::any_of(sent, [&](const Array* value) { return *value == stop.value; });
  }
}

std::string place_of(const Stop& stop) {
  if (stop.place.file.empty()) return "";
  return fmt::format("{}:{}", std::filesystem::path(stop.place.file).filename().string(),
                     stop.place.line);
}

}  // namespace

Stops::Stops(Trial& trial, int step) {
  Run run = run_for_slope(trial, step, trial.batch, {.traces_stops = true});
  breakage_ = std::move(run.failure);
  for (RankRecord& rank : run.ranks)
    add_twins_of_sent(by_rank_.emplace_back(std::move(rank.stops)));
  if (!trial.plan.has_known_wrong_value) return;
  // Those are the subject's, and only one that the reference has too explains its gradient.
  Case so_far = trial.test_case;
  so_far.steps.resize(step + 1);
  const Run alone =
      run_reference(trial.plan, so_far, trial.batch, {.forward_only = true, .traces_stops = true});
  for (std::vector<Stop>& stops : by_rank_) {
    std::erase_if(stops, [&](const Stop& stop) {
      return !stop.is_declared &&
             std::ranges::count(alone.ranks.front().stops, stop.site, &Stop::site) == 0;
    });
  }
}

Stops::Sites Stops::intended() const {
  Sites all;
  for (const std::vector<Stop>& stops : by_rank_) {
    for (const Stop& stop : stops) {
      if (is_intended(stop)) all.insert(stop.site);
    }
  }
  return all;
}

bool Stops::has_cuts() const {
  return std::ranges::any_of(
      by_rank_, [](const std::vector<Stop>& stops) { return std::ranges::any_of(stops, is_cut); });
}

std::vector<Stops::Sites> Stops::candidates() const {
  Sites likeliest;  // A number that has left PyTorch is mostly for a log.
  for (const std::vector<Stop>& stops : by_rank_) {
    for (const Stop& stop : stops) {
      if (!is_intended(stop)) continue;
      if (stop.is_used_locally || (stop.is_declared && stop.feeds_collective)) {
        likeliest.insert(stop.site);
      }
    }
  }
  std::vector<Sites> sets;
  const auto add = [&](const Sites& sites) {
    if (!sites.empty() && !has_item(sets, sites) && sets.size() < kMostCandidates) {
      sets.push_back(sites);
    }
  };
  add(likeliest);
  add(intended());
  for (std::size_t next = 0; next < sets.size(); ++next) {
    for (const std::uint64_t site : Sites(sets[next])) {
      Sites fewer = sets[next];
      fewer.erase(site);
      add(fewer);
    }
  }
  return sets;
}

HeldStops Stops::held(const Sites& sites) const {
  HeldStops values;
  for (const std::vector<Stop>& stops : by_rank_) {
    std::map<int, Array>& own = values.emplace_back();
    for (const Stop& stop : stops) {
      if (sites.contains(stop.site) && is_intended(stop)) own[stop.number] = stop.value;
    }
  }
  return values;
}

HeldStops Stops::likeliest() const {
  const std::vector<Sites> sets = candidates();
  return sets.empty() ? HeldStops() : held(sets.front());
}

std::set<std::string> Stops::notes_on(const Sites& sites) const {
  std::set<std::string> notes;
  for (const std::vector<Stop>& stops : by_rank_) {
    for (const Stop& stop : stops) {
      if (!sites.contains(stop.site)) continue;
      const std::string place = place_of(stop);
      notes.insert(place.empty() ? "its gradient has a stop" : "gradient stops at " + place);
    }
  }
  return notes;
}

std::string Stops::describe_cuts() const {
  std::set<std::string> lines;
  for (const std::vector<Stop>& stops : by_rank_) {
    for (const Stop& stop : stops) {
      if (!is_cut(stop) || stop.place.file.empty()) continue;
      lines.insert(fmt::format(
          "\nGradient stops at {}, on its way into a collective. If that is intended, {}.",
          place_of(stop),
          stop.function.empty() ? "move it into a function of its own, and name that in stops="
                                : fmt::format("declare stops=[\"{}\"]", stop.function)));
    }
  }
  std::string text;
  for (const std::string& line : lines) text += line;
  return text;
}

}  // namespace rankcheck
