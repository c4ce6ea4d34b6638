#include "harness/places/departure.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "harness/base/text.h"
#include "harness/case/array.h"
#include "harness/case/edit.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "harness/places/alignment.h"
#include "harness/report/words/numbers.h"

namespace rankcheck {
namespace {

// This only orders suspects, and decides no verdict. Code in float64 may round to float32 inside.
double slack_for(Dtype dtype) {
  constexpr double kLeast = 1e-5;
  constexpr double kRoundings = 6;
  return std::max(kLeast, kRoundings * precision_of(dtype).roundoff);
}

bool is_about_gradient(const Failure& failure) {
  const auto* mismatch = failure.as<Mismatch>();
  return failure.is<WrongSlope, WrongPairs>() ||
         (mismatch != nullptr && mismatch->key.kind == Kind::gradient);
}

// The events that made the wrong tensor, or else all that the subject returned.
std::vector<int> ends_of(const RankEvents& rank, const Failure& failure) {
  if (const auto named = rank.makers.find({failure.step, failure.tensor});
      named != rank.makers.end() && !is_about_gradient(failure)) {
    return {named->second};
  }
  std::vector<int> ends;
  for (const auto& [key, index] : rank.makers) {
    if (key.first == failure.step) ends.push_back(index);
  }
  return ends;
}

// For each event that the ends were made from, one that read it. An end has -1. The walk goes no
// further back than an event for which `goes_on` is false.
template <typename Predicate>
std::map<int, int> readers_back_from(const RankEvents& rank, const std::vector<int>& ends,
                                     const Predicate& goes_on) {
  std::map<int, int> readers;
  std::vector<int> open = ends;
  for (const int end : ends) readers[end] = -1;
  while (!open.empty()) {
    const int index = open.back();
    open.pop_back();
    if (!goes_on(index)) continue;
    for (const int source : rank.events[index].sources) {
      if (readers.emplace(source, index).second) open.push_back(source);
    }
  }
  return readers;
}

class Detective {
 public:
  Detective(const Failure& failure, Departure& found) : failure_(failure), found_(found) {}

  void follow_values(const Alignment& aligned, const std::string& standard) {
    // Rank 0 has no offset, and so is the likeliest to be right.
    for (const auto& [rank, own] : std::views::reverse(found_.trace.ranks)) {
      follow_values_of(rank, aligned, standard);
    }
    for (int index = 0; index < std::ssize(events(0)); ++index) {
      const Makeup makeup = aligned.makeup_of(0, index).value_or(Makeup::none);
      if (makeup == Makeup::sum || makeup == Makeup::mean || makeup == Makeup::extreme) {
        found_.partial_sites.insert(events(0)[index].site);
      }
    }
  }

  // A later op may look right by chance, or within rounding, and so end the walk too early.
  void suspect_what_calls_deliver(const Alignment& aligned, const std::string& standard) {
    for (const auto& [rank, own] : std::views::reverse(found_.trace.ranks)) {
      for (const auto& [index, reader] :
           readers_back_from(own, ends_of(own, failure_), [](int) { return true; })) {
        const Event& event = own.events[index];
        if (!site_of(event).is_collective || !event.depends_on_leaves ||
            aligned.makeup_of(rank, index) != Makeup::none) {
          continue;
        }
        suspect(event, fmt::format("What this {} gives rank {}, {} has nowhere.", op_of(event),
                                   rank, standard));
      }
    }
  }

  // From the loss backwards, to the first result whose gradient is wrong.
  void follow_gradients(const Alignment& aligned, bool averaged, const std::string& standard) {
    const RankEvents& own = found_.trace.ranks.at(0);
    const std::map<int, int> readers =
        readers_back_from(own, ends_of(own, failure_), [](int) { return true; });
    for (const auto& [index, reader] : std::views::reverse(readers)) {
      if (aligned.gradient_agrees(0, index, averaged).value_or(true)) continue;
      const Event& event = own.events[index];
      const Array& expected = *aligned.counterpart(0, index)->gradient;
      const Array got = event.gradient.value_or(zeros(event.value->shape));
      suspect_hidden_readers(index);
      suspect(event, fmt::format("Going backward, the gradient of this {} is the first that is "
                                 "wrong. {}",
                                 op_of(event), both_values(0, got, expected, standard)));
      if (reader >= 0) suspect(own.events[reader], "It comes from here.");
      keep_path(0, index, readers);
      return;
    }
  }

  // What needs no standard.
  void look_alone() {
    const RankEvents& own = found_.trace.ranks.at(0);
    if (failure_.is<InputOverwritten, Drift>() || failure_.property == "state") {
      for (const auto& [rank, each] : found_.trace.ranks) {
        const auto maker = each.makers.find({failure_.step, failure_.tensor});
        if (maker == each.makers.end()) continue;
        suspect(each.events[maker->second], fmt::format("This writes to {}.", failure_.tensor));
      }
    }
    if (const auto* seen = failure_.as<Mismatch>();
        seen && seen->how == Mismatch::How::not_finite) {
      suspect_first_not_finite();
    }
    if (!is_about_gradient(failure_)) return;
    for (const auto& [index, reader] :
         readers_back_from(own, ends_of(own, failure_), [](int) { return true; })) {
      if (own.events[index].depends_on_leaves) suspect_if_hidden(own.events[index]);
    }
    for (const Suspect& each : suspects_in_backward(found_.trace.sites)) {
      suspect({.site = each.site}, each.what);
    }
  }

  void suspect_calls_beyond(int members) {
    for (const Event& event : events(0)) {
      if (site_of(event).members <= members) continue;
      suspect(event, fmt::format("This call is among {} ranks, and the subgroup has {}.",
                                 site_of(event).members, members));
    }
  }

  // Where the numbers show nothing, the branch that is taken may.
  void suspect_what_only_it_runs(const RunTrace& other, const std::string& standard) {
    if (!found_.suspects.empty()) return;
    const std::pair<const std::uint64_t, SeenSite>* first = nullptr;
    for (const auto& each : found_.trace.sites) {
      const bool is_earlier = first == nullptr || each.second.order < first->second.order;
      if (is_earlier && !other.sites.contains(each.first)) first = &each;
    }
    if (first == nullptr) return;
    suspect({.site = first->first}, fmt::format("This {} is the first op that {} does without.",
                                                first->second.shown_op, standard));
  }

  // Only where the ranks' parts were right up to the end.
  void suspect_the_result(const Alignment& aligned, const std::string& standard) {
    const std::vector<int> ends = ends_of(found_.trace.ranks.at(0), failure_);
    if (!found_.suspects.empty() || ends.size() != 1) return;
    const Event& event = events(0)[ends.front()];
    const Event* other = aligned.counterpart(0, ends.front());
    if (other == nullptr || !other->value || aligned.makeup_of(0, ends.front()) == Makeup::common)
      return;
    suspect(event,
            "Up to here the ranks' values make up the single device's, but not as the "
            "trainer combines them. " +
                both_values(0, event.value.value_or(Array()), *other->value, standard));
  }

 private:
  [[nodiscard]] const std::vector<Event>& events(int rank) const {
    return found_.trace.ranks.at(rank).events;
  }

  [[nodiscard]] SeenSite site_of(const Event& event) const {
    const auto site = found_.trace.sites.find(event.site);
    return site == found_.trace.sites.end() ? SeenSite() : site->second;
  }

  [[nodiscard]] std::string op_of(const Event& event) const { return site_of(event).shown_op; }

  static std::string both_values(int rank, const Array& got, const Array& expected,
                                 const std::string& standard) {
    const double size = std::max(max_abs(got), max_abs(expected));
    const int digits = digits_for(expected, got);
    const auto with_shape = [&](const Array& array) {
      return fmt::format("{} of shape {}", numbers_in_words(array, digits, size), array.shape);
    };
    const auto [right, wrong] = same_shape(got, expected)
                                    ? side_by_side(expected, got, digits, size)
                                    : std::pair(with_shape(expected), with_shape(got));
    return fmt::format("On a larger case, rank {} has {}, and {} has {}.", rank, wrong, standard,
                       right);
  }

  void suspect(const Event& event, std::string what) {
    if (event.site == 0 || std::ranges::count(found_.suspects, event.site, &Suspect::site) > 0)
      return;
    found_.suspects.push_back({.site = event.site, .what = std::move(what)});
  }

  // Autograd's own backward of an op is right, so a wrong gradient comes from one that it misses.
  void suspect_if_hidden(const Event& event) {
    const SeenSite site = site_of(event);
    if (site.in_autograd_class) {
      if (std::exchange(has_named_a_class_, true) && !site.is_collective) return;
      suspect(event, "This runs in an autograd class, whose own backward gives the gradient.");
    } else if (site.is_collective && site.fitting.contains(Change::Kind::true_backward)) {
      suspect(event, "Autograd does not see this call.");
    }
  }

  void suspect_hidden_readers(int index) {
    for (const Event& event : events(0)) {
      if (has_item(event.sources, index)) suspect_if_hidden(event);
    }
  }

  void suspect_first_not_finite() {
    for (const auto& test : {has_nan, +[](const Array& array) { return !all_finite(array); }}) {
      for (const auto& [rank, own] : found_.trace.ranks) {
        // What no op has read may be memory that was never written.
        const auto first = std::ranges::find_if(own.events, [&](const Event& event) {
          return event.value && !event.sources.empty() && test(*event.value);
        });
        if (first == own.events.end()) continue;
        suspect(*first, fmt::format("On rank {}, this {} is the first to give {}.", rank,
                                    op_of(*first), test == has_nan ? "NaN" : "infinity"));
      }
    }
  }

  void keep_path(int rank, int index, const std::map<int, int>& readers) {
    if (!found_.path.empty()) return;
    for (; index >= 0; index = readers.at(index)) found_.path.push_back(events(rank)[index].site);
  }

  // A part is innocent while something later completes it, so the walk is back from the wrong
  // result, and ends wherever the ranks agree with the standard.
  void follow_values_of(int rank, const Alignment& aligned, const std::string& standard) {
    const RankEvents& own = found_.trace.ranks.at(rank);
    const auto may_be_wrong = [&](int index) {
      return aligned.makeup_of(rank, index).value_or(Makeup::none) == Makeup::none;
    };
    // The result is wrong, even if some sum of it is right.
    const std::vector<int> ends = ends_of(own, failure_);
    const std::map<int, int> readers = readers_back_from(own, ends, [&](int index) {
      return may_be_wrong(index) || (ends.size() == 1 && index == ends.front());
    });
    std::set<int> tainted;
    std::vector<int> unmatched;
    for (const auto& [index, reader] : readers) {
      const Event& event = own.events[index];
      if (!may_be_wrong(index)) continue;
      if (std::ranges::any_of(event.sources, [&](int each) { return tainted.contains(each); })) {
        tainted.insert(index);
        continue;
      }
      const Event* other = aligned.counterpart(rank, index);
      if (!event.value || (other != nullptr && !other->value)) continue;
      if (other == nullptr) {
        if (!event.sources.empty() || event.depends_on_leaves) unmatched.push_back(index);
        continue;
      }
      tainted.insert(index);
      suspect_unmatched(rank, unmatched, index, standard);
      suspect(event, fmt::format("From this {} on, the ranks' values no longer make up those of "
                                 "{}. {}",
                                 op_of(event), standard,
                                 both_values(rank, *event.value, *other->value, standard)));
      keep_path(rank, index, readers);
    }
    if (!tainted.empty() || unmatched.empty()) return;
    suspect_unmatched(rank, unmatched, -1, standard);
    keep_path(rank, unmatched.front(), readers);
  }

  // Ops that the standard does not run, and that give nothing which it has: the first that `reader`
  // was made from.
  void suspect_unmatched(int rank, const std::vector<int>& unmatched, int reader,
                         const std::string& standard) {
    const RankEvents& own = found_.trace.ranks.at(rank);
    const std::map<int, int> made_from =
        readers_back_from(own, reader < 0 ? unmatched : std::vector{reader},
                          [&](int index) { return index == reader || has_item(unmatched, index); });
    const auto first =
        std::ranges::find_if(unmatched, [&](int index) { return made_from.contains(index); });
    if (first == unmatched.end()) return;
    suspect(own.events[*first],
            fmt::format("This {} is the first to give values that {} has nowhere.",
                        op_of(own.events[*first]), standard));
  }

  const Failure& failure_;
  Departure& found_;
  bool has_named_a_class_ = false;
};

// Cases with the same numbers on which the code may be right, each with its name.
std::vector<std::pair<Case, std::string>> standards_for(const Plan& plan, const Case& test_case) {
  std::vector<std::pair<Case, std::string>> standards;
  if (is_half(computing_dtype(test_case))) {
    Case& finer = standards.emplace_back(test_case, "the run in float32").first;
    set_dtype(finer, Dtype::float32);
    finer.autocast.reset();
  }
  if (test_case.groups() > 1) return standards;
  if (test_case.world_size() > 1) standards.emplace_back(on_one_rank(test_case), "one device");
  if (const std::string& option = plan.signature().micro_batch_option;
      test_case.options.contains(option)) {
    standards.emplace_back(on_one_rank(test_case), "one whole batch").first.options[option] =
        std::int64_t{most_rows(test_case)};
  }
  return standards;
}

}  // namespace

std::vector<Suspect> suspects_in_backward(const std::map<std::uint64_t, SeenSite>& sites) {
  std::map<int, std::uint64_t> in_order;
  for (const auto& [key, site] : sites) {
    if (site.in_backward) in_order[site.order] = key;
  }
  std::vector<Suspect> suspects;
  for (const auto& [order, key] : in_order) {
    if (suspects.empty()) {
      suspects.push_back(
          {.site = key, .what = "Here begins the first backward that is written out."});
    } else if (sites.at(key).is_collective && suspects.size() < kMostSuspects) {
      suspects.push_back(
          {.site = key, .what = "A backward that is written out communicates here."});
    }
  }
  return suspects;
}

Departure find_departure(const Plan& plan, const Edited& code, const Case& test_case,
                         const Failure& failure, const std::function<bool(const Case&)>& holds) {
  Departure found{.trace = trace_run(plan, code, test_case)};
  if (is_about_the_run(failure) || !found.trace.ranks.contains(0)) return found;
  Detective detective(failure, found);
  for (const auto& [other_case, name] : standards_for(plan, test_case)) {
    if (!holds(other_case)) continue;
    const RunTrace other = trace_run(plan, code, other_case);
    const Alignment aligned(found.trace, other, mesh_of(test_case),
                            slack_for(computing_dtype(test_case)));
    const Signature& signature = plan.signature();
    if (is_about_gradient(failure)) {
      detective.follow_gradients(aligned,
                                 signature.output == Signature::Output::loss &&
                                     has_item(*signature.averaged, sole_axis(test_case)),
                                 name);
    } else {
      detective.follow_values(aligned, name);
      detective.suspect_what_calls_deliver(aligned, name);
      detective.suspect_the_result(aligned, name);
    }
    detective.suspect_what_only_it_runs(other, name);
    break;
  }
  if (test_case.groups() > 1) detective.suspect_calls_beyond(test_case.ranks_per_group());
  detective.look_alone();
  return found;
}

}  // namespace rankcheck
