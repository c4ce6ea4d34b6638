#include "harness/places/locate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/places/change_words.h"
#include "harness/places/repair_search.h"
#include "harness/places/shown_places.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

// Without a file, as in C++ that has no line tables, the op's name must do.
std::string where_in_words(const Repair& fault, const Mending& mending) {
  std::vector<std::string> lines;
  for (const Change& change : fault) {
    const SeenSite& site = mending.sites.at(change.site);
    const std::string line =
        site.place.file.empty()
            ? "its " + site.shown_op
            : fmt::format("{}:{}", std::filesystem::path(site.place.file).filename().string(),
                          site.place.line);
    if (!has_item(lines, line)) lines.push_back(line);
  }
  return spoken_list(lines);
}

void add_written_backward(const Mending& mending, Located& located) {
  for (const Suspect& each : suspects_in_backward(mending.sites)) {
    add_place(located.places, mending.sites.at(each.site).place, each.what);
  }
}

void describe_mending(Mending mending, const Departure& departure, bool has_mesh,
                      Located& located) {
  std::vector<std::string> done;
  std::vector<std::string> to_write;
  for (Repair& fault : mending.faults) {
    std::ranges::sort(fault, {},
                      [&](const Change& each) { return mending.sites.at(each.site).order; });
    ChangeInWords words;
    for (const Change& change : fault) {
      const SeenSite& site = mending.sites.at(change.site);
      words = in_words(change, site, static_cast<int>(fault.size()), has_mesh);
      add_place(located.places, site.place, words.what);
    }
    done.push_back(fmt::format("{} ({})", words.done, where_in_words(fault, mending)));
    if (!words.to_write.empty() && !has_item(to_write, " " + words.to_write)) {
      to_write.push_back(" " + words.to_write);
    }
  }
  for (const std::uint64_t site : mending.also_at) {
    const SeenSite& other = mending.sites.at(site);
    add_place(located.places, other.place,
              fmt::format("The same factor on this line's {} does as well.", other.shown_op));
  }
  for (const Repair& fault : mending.faults) {
    // A helper may serve several calls, of which only some are wrong.
    const SeenSite& site = mending.sites.at(fault.front().site);
    if (fault.front().restores_gradient() &&
        (site.in_autograd_class || fault.front().passes_later_stops)) {
      // The new backward may only make up for a gradient that was wrong before it got there.
      for (const Suspect& first : departure.suspects | std::views::take(1)) {
        add_place(located.places, departure.trace.sites.at(first.site).place, first.what);
      }
      add_written_backward(mending, located);
    }
    if (fault.size() == 1) add_place(located.places, site.called_from, "It is called from here.");
  }
  const std::string changes = fmt::format("{}", fmt::join(done, ", and "));
  if (mending.cases > 0) {
    located.repair = fmt::format("With {}, the check passes ({}).{}", changes,
                                 counted(mending.cases, "case"), fmt::join(to_write, ""));
    if (done.size() > 1) {
      located.second_fault =
          fmt::format("It takes {} changes: another failure shows behind this one.", done.size());
    }
  } else if (mending.left) {
    const std::string seen = describe(*mending.left);
    located.second_fault =
        fmt::format("With {}, this failure goes, but another shows, of {}, on {} in {}: {}",
                    changes, mending.left->property, counted(mending.left_on.world_size(), "rank"),
                    name_of(mending.left_on.dtype), seen.substr(0, seen.find('\n')));
  }
}

}  // namespace

bool is_worth_locating(const Failure& failure) {
  return !is_about_the_run(failure) ||
         failure.is<Raised, ChangedBeforeWait, BuffersDiffer, CallsDiffer, NeverJoined>();
}

Located locate(const Plan& plan, const Case& failing, const Question& question,
               const PlaceSearch& search, const std::optional<Mutant>& mutant) {
  Plan simulated = plan;
  simulated.real_world = nullptr;
  if (search.at_any_size) simulated.space = plan.space_at_any_size();
  RepairSearch repairs(simulated, question, search, mutant);
  const std::optional<Judged> judged = repairs.judge({}, failing);
  if (!judged || !judged->outcome.failure) return {};
  const Failure& failure = *judged->outcome.failure;
  if (!is_worth_locating(failure)) return {.places = places_of_run(failure)};

  const Departure departure = repairs.departure_of({}, *judged);
  Located located;
  if (std::optional<Mending> mending = repairs.mend(*judged, departure)) {
    if (mending->cases > 0 || !is_about_the_run(failure)) {
      describe_mending(std::move(*mending), departure, !failing.axes.empty(), located);
    }
  }
  const std::map<std::uint64_t, SeenSite>& sites = departure.trace.sites;
  for (const Suspect& suspect : departure.suspects) {
    if (!located.repair.empty() || located.places.size() >= kMostSuspects) break;
    add_place(located.places, sites.at(suspect.site).place, suspect.what);
  }
  for (const std::uint64_t site : departure.path) {
    if (sites.contains(site))
      add_place(located.path, sites.at(site).place, sites.at(site).shown_op);
  }
  for (const Place& place : places_of_run(failure)) {
    add_place(located.places, {.file = place.file, .line = place.line}, place.what);
  }
  return located;
}

}  // namespace rankcheck
