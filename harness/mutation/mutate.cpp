#include "harness/mutation/mutate.h"

#include <fmt/format.h>
#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <vector>
#include "harness/store/case_file.h"
#include "harness/mutation/fixed_test.h"
#include "harness/mutation/mutant_tester.h"
#include "harness/runner/check.h"
#include "harness/runner/ledger.h"
#include "harness/runner/pool.h"
#include "harness/search/cover.h"
#include "harness/search/generator.h"
#include "harness/record/serial.h"
#include "harness/base/text.h"

namespace rankcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mutant, id, operator_name, location, place, op, site)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MutantResult, id, operator_name, location, place, status, cases,
                                   cases_changed, properties, needs, advice, killed_by_fixed_test)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MutantOutcome, result, killer, undecided)

namespace {

void leave_note(const Json& note) {
  Heartbeat::current()->leave_note(Json::to_cbor(note));
}

// Which of some cases kill a mutant. Those after one that kills the worker count as not killing.
std::vector<int> killers_among(MutantTester& tester, const std::vector<int>& cases, bool all) {
  std::vector<int> killers;
  for (const int index : cases) {
    killers.push_back(index);
    leave_note(killers);
    if (!tester.is_killed_by(index)) killers.pop_back();
    if (!all && !killers.empty()) break;
  }
  return killers;
}

Reply serve_request(const Plan& plan, const Settings& settings, const Json& request) {
  if (!request.contains("mutant")) {
    return {.answer = {{"mutants", survey_mutants(plan, survey_cases(plan))},
                       {"fixed_test_holds", passes_fixed_test(plan)}}};
  }
  MutantTester tester(plan, settings, request["mutant"].get<Mutant>(), leave_note);
  Json answer;
  if (request.contains("stretch")) {
    answer = tester.run_stretch(request["stretch"]);
  } else if (request.contains("all")) {
    answer = killers_among(tester, request["cases"], request["all"]);
  } else {
    answer = tester.run(request["cases"]);
  }
  return {.answer = answer, .retires = tester.has_tainted_worker()};
}

class Mutation {
 public:
  Mutation(const Plan& plan, const Settings& settings, const Progress& progress,
           MutationResult& result)
      : settings_(settings),
        progress_(progress),
        result_(result),
        pool_(plan, settings,
              [&](const Json& request) { return serve_request(plan, settings, request); }) {}

  void survey(const std::string& only) {
    progress_("finding the sites", 0);
    const Json answer = answer_of(pool_.run({.kind = Job::Kind::batch}));
    int index = 0;
    for (const Json& mutant : answer["mutants"]) {
      if (glob_matches(only, mutant["id"]) && settings_.shard.has(index++))
        mutants_.push_back(mutant.get<Mutant>());
    }
    result_.fixed_test_holds = answer["fixed_test_holds"];
  }

  // In waves that double, each of which first tries the killers of those before it. So the result
  // is the same for any number of workers.
  void test_all() {
    for (std::size_t first = 0; first < mutants_.size(); first = (2 * first) + 1) {
      std::vector<std::size_t> wave(std::min(first + 1, mutants_.size() - first));
      std::iota(wave.begin(), wave.end(), first);
      ask_about(wave, {{"cases", killers_by_success()}}, [&](std::size_t, const Json& answer) {
        outcomes_.push_back(answer.get<MutantOutcome>());
        progress_("", share(outcomes_.size(), mutants_.size()));
      });
    }
  }

  // Takes the undecided mutants through the rest of the wider sample. Stretches that were begun
  // after the one that decides are ignored.
  void decide_the_rest() {
    const int last = stretches_of_wider_sample(settings_) - 1;
    std::size_t mutant = 0;
    int stretch = 0;
    const auto next = [&]() -> std::optional<Json> {
      for (; mutant < outcomes_.size() && (!outcomes_[mutant].undecided || stretch == last); ++mutant) {
        stretch = 0;
      }
      if (mutant == outcomes_.size()) return std::nullopt;
      return Json{{"index", mutant}, {"stretch", ++stretch}};
    };
    ask(next, [&](const Json& request, const Reply& reply) {
      MutantOutcome& outcome = outcomes_[request["index"]];
      if (!outcome.undecided) return;
      add_stretch(outcome, answer_of(reply).get<MutantOutcome>());
      if (outcome.undecided && request["stretch"] == last) conclude(outcome);
      progress_("trying the wider sample", share(request["index"], outcomes_.size()));
    });
  }

  void publish() {
    for (const MutantOutcome& outcome : outcomes_) {
      if (!outcome.undecided) result_.mutants.push_back(outcome.result);
    }
    result_.untried = static_cast<int>(mutants_.size() - result_.mutants.size());
  }

  // Covers the mutants that were hardest to kill, tries that cover on the rest, and adds those that
  // it misses to the hard ones.
  std::vector<int> fewest_killers() {
    progress_("choosing the fewest killers", 1);
    const std::vector<int> killers = killers_by_success();
    std::vector<std::size_t> hard;
    hard.reserve(killers.size());
    for (const int killer : killers)
      hard.push_back(std::ranges::find(outcomes_, killer, &MutantOutcome::killer) - outcomes_.begin());
    std::vector<std::vector<int>> known;
    known.reserve(outcomes_.size());
    for (const MutantOutcome& outcome : outcomes_) known.push_back({outcome.killer});
    const auto learn = [&](std::size_t mutant, const Json& answer) {
      known[mutant].insert(known[mutant].end(), answer.begin(), answer.end());
    };
    Demands demands;
    std::vector<int> cover;
    while (!hard.empty()) {
      ask_about(hard, {{"cases", killers}, {"all", true}}, learn);
      for (const std::size_t mutant : hard) demands.push_back(known[mutant]);
      cover = smallest_cover(demands);
      ask_about(missed_by(cover, known), {{"cases", cover}, {"all", false}}, learn);
      hard = missed_by(cover, known);
    }
    return cover;
  }

 private:
  static Json answer_of(const Reply& reply) {
    rethrow_problem(reply);
    if (reply.answer.is_null()) {
      throw UsageError("it cannot be mutated, since it fails outside the chosen ranges. " +
                       reply.outcome.failure->message);
    }
    return reply.answer;
  }

  static double share(std::size_t part, std::size_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  }

  // Each request has the index of its mutant.
  void ask(const std::function<std::optional<Json>()>& next_request,
           const std::function<void(const Json&, const Reply&)>& take) {
    const auto next = [&]() -> std::optional<Job> {
      if (settings_.time && Heartbeat::Clock::now() - started_ > *settings_.time) return std::nullopt;
      std::optional<Json> request = next_request();
      if (!request) return std::nullopt;
      (*request)["mutant"] = mutants_[request->at("index")];
      return Job{.kind = Job::Kind::batch, .request = *request};
    };
    pool_.run_in_order(next, [&](const Job& job, const Reply& reply) {
      take(job.request, reply);
      return true;
    });
  }

  void ask_about(const std::vector<std::size_t>& mutants, Json request,
                 const std::function<void(std::size_t, const Json&)>& take) {
    auto asked = mutants.begin();
    const auto next = [&]() -> std::optional<Json> {
      if (asked == mutants.end()) return std::nullopt;
      request["index"] = *asked++;
      return request;
    };
    ask(next, [&](const Json& sent, const Reply& reply) { take(sent["index"], answer_of(reply)); });
  }

  [[nodiscard]] std::vector<int> killers_by_success() const {
    std::map<int, int> kills;
    for (const MutantOutcome& outcome : outcomes_) ++kills[outcome.killer];
    kills.erase(-1);
    std::vector<int> killers;
    killers.reserve(kills.size());
    for (const auto& [killer, count] : kills) killers.push_back(killer);
    std::ranges::stable_sort(killers, std::greater(), [&](int killer) { return kills[killer]; });
    return killers;
  }

  [[nodiscard]] std::vector<std::size_t> missed_by(
      const std::vector<int>& cover, const std::vector<std::vector<int>>& known) const {
    std::vector<std::size_t> missed;
    for (std::size_t mutant = 0; mutant < known.size(); ++mutant) {
      if (outcomes_[mutant].killer >= 0 &&
          std::ranges::find_first_of(known[mutant], cover) == known[mutant].end())
        missed.push_back(mutant);
    }
    return missed;
  }

  const Settings& settings_;
  const Progress& progress_;
  MutationResult& result_;
  Pool pool_;
  Heartbeat::Clock::time_point started_ = Heartbeat::Clock::now();
  std::vector<Mutant> mutants_;
  std::vector<MutantOutcome> outcomes_;
};

void give_verdict(SubjectResult& result, const MutateSettings& mutating) {
  const MutationResult& mutation = *result.mutation;
  const std::optional<double> score = mutation.score();
  if (!score) {
    result.verdict = Verdict::inconclusive;
    result.reason = "It has no mutant that changes its results.";
    if (mutation.mutants.empty() && mutating.only != "*")
      result.reason = fmt::format("No mutant's id matches {}; --json lists them.", mutating.only);
    if (mutation.untried > 0) result.reason = "No mutant was judged in the time.";
  } else if (*score < mutating.min_score) {
    result.verdict = Verdict::fail;
    result.reason = fmt::format("The check misses {}.",
                                counted(mutation.count(MutantStatus::survived), "mutant"));
    if (mutating.min_score < 1)
      result.reason += fmt::format(" The score is below {:g}%.", 100 * mutating.min_score);
  } else if (const double killed = mutation.count(MutantStatus::killed);
             killed / (killed + mutation.count(MutantStatus::survived) + mutation.untried) <
             mutating.min_score) {
    result.verdict = Verdict::inconclusive;
    result.reason = "Too many mutants were not tried for the score to be sure; give it more time.";
  }
}

}  // namespace

SubjectResult mutate_plan(const Plan& plan, Settings settings, const MutateSettings& mutating,
                          const Progress& progress) {
  const auto started = Heartbeat::Clock::now();
  Settings whole = settings;
  whole.shard = {};
  whole.time.reset();
  Ledger ledger(plan, settings);
  SubjectResult& result = ledger.result = check_plan(plan, whole, progress);
  if (result.verdict != Verdict::pass) {
    result.notes.insert("it is not mutated, since it does not pass as it is");
    return result;
  }
  // No run of a mutant that ends takes as long as the whole check.
  settings.timeout = std::min(settings.timeout, Seconds(2 + result.seconds));
  if (settings.time) *settings.time -= Seconds(result.seconds);
  Mutation mutation(plan, settings, progress, result.mutation.emplace());
  ledger.unless_stopped([&] {
    mutation.survey(mutating.only);
    mutation.test_all();
    mutation.decide_the_rest();
    if (mutating.killers.empty()) return;
    for (const int index : mutation.fewest_killers()) {
      result.mutation->killers.push_back(
          save_case_file(subject_folder(mutating.killers, plan.subject.name),
                         {.test_case = generate_case(plan.space, settings.seed, index),
                          .subject = plan.subject.name,
                          .target = plan.subject.target}));
    }
  });
  mutation.publish();
  result.seconds = Seconds(Heartbeat::Clock::now() - started).count();
  if (!ledger.has_error()) give_verdict(result, mutating);
  return result;
}

}  // namespace rankcheck
