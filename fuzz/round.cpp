#include "fuzz/round.h"

#include <unistd.h>
#include <fstream>
#include <memory>
#include <unordered_set>
#include "harness/base/heartbeat.h"
#include "harness/runner/wire.h"

namespace rankcheck {

RANKCHECK_MESSAGE(Sample, test_case, outcome, features)
RANKCHECK_MESSAGE(Round, samples, worker_bytes)

namespace {

struct Search {
  std::uint64_t seed = 0;
  double seconds = 0;
  int most_cases = 0;
};
RANKCHECK_MESSAGE(Search, seed, seconds, most_cases)

using RoundRequest = std::variant<std::vector<Case>, Search>;

Job job_of(const RoundRequest& request) {
  return {.kind = Job::Kind::batch, .may_die = true, .request = pack(request)};
}

std::int64_t resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

class RoundServer {
 public:
  RoundServer(const Plan& plan, const Settings& settings, const std::vector<Entry>& entries,
              bool guided)
      : plan_(plan), settings_(settings), entries_(entries), guided_(guided) {}

  Reply operator()(const Packed& packed) {
    Round round;
    const auto request = unpack<RoundRequest>(packed);
    if (const auto* cases = std::get_if<std::vector<Case>>(&request)) {
      for (const Case& given : *cases) round.samples.push_back(run(given, true));
    } else {
      search(std::get<Search>(request), round);
    }
    round.worker_bytes = resident_bytes();
    return {.answer = pack(round)};
  }

 private:
  Sample run(const Case& test_case, bool thorough) {
    Heartbeat::current()->leave_note(pack(test_case).bytes);
    Observation seen = observe(plan_, test_case, question_for(plan_, settings_, thorough));
    return {.test_case = test_case,
            .outcome = std::move(seen.outcome),
            .features = std::move(seen.features)};
  }

  bool learns_from(const Features& features) {
    const std::size_t before = known_.size();
    known_.insert(features.begin(), features.end());
    return known_.size() > before;
  }

  void search(const Search& request, Round& round) {
    const auto end = Heartbeat::Clock::now() + Seconds(request.seconds);
    if (!source_) {
      for (const Entry& entry : entries_) learns_from(entry.features);
      source_ = make_source(plan_.space, entries_, request.seed, guided_);
    }
    do {
      Sample& sample = round.samples.emplace_back(run(source_->next(), is_thorough(count_++)));
      source_->tell(sample.features);
      if (!learns_from(sample.features)) sample.features.clear();
    } while (std::ssize(round.samples) < request.most_cases && !Heartbeat::current()->lost_device &&
             Heartbeat::Clock::now() < end);
  }

  const Plan& plan_;
  const Settings& settings_;
  const std::vector<Entry>& entries_;
  bool guided_;
  std::shared_ptr<Source> source_;
  std::unordered_set<Feature> known_;
  int count_ = 0;
};

}  // namespace

Job round_of_cases(const std::vector<Case>& cases) {
  return job_of(cases);
}

Job round_of_search(std::uint64_t seed, Seconds duration, int most_cases) {
  return job_of(Search{.seed = seed, .seconds = duration.count(), .most_cases = most_cases});
}

bool is_search(const Job& job) {
  return std::holds_alternative<Search>(unpack<RoundRequest>(job.request));
}

Round round_in(const Reply& reply) {
  rethrow_problem(reply);
  if (!reply.death) return unpack<Round>(reply.answer);
  if (reply.answer.bytes.empty()) return {};
  return {.samples = {{.test_case = unpack<Case>(reply.answer), .outcome = reply.outcome}},
          .worker_bytes = reply.death->peak_bytes};
}

BatchServer serve_rounds(const Plan& plan, const Settings& settings,
                         const std::vector<Entry>& entries, bool guided) {
  return RoundServer(plan, settings, entries, guided);
}

}  // namespace rankcheck
