#include "fuzz/round.h"

#include <unistd.h>
#include <fstream>
#include <memory>
#include <unordered_set>
#include "harness/base/heartbeat.h"
#include "harness/runner/wire.h"

namespace rankcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sample, test_case, outcome, features)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Round, samples, worker_bytes)

namespace {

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

  Reply operator()(const Json& request) {
    Round round;
    for (const Json& given : request.value("cases", Json::array()))
      round.samples.push_back(run(given.get<Case>(), true));
    if (request.contains("seed")) search(request, round);
    round.worker_bytes = resident_bytes();
    return {.answer = round};
  }

 private:
  Sample run(const Case& test_case, bool thorough) {
    Heartbeat::current()->leave_note(Json::to_cbor(test_case));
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

  void search(const Json& request, Round& round) {
    const auto end = Heartbeat::Clock::now() + Seconds(request["seconds"].get<double>());
    if (!source_) {
      for (const Entry& entry : entries_) learns_from(entry.features);
      source_ = make_source(plan_.space, entries_, request["seed"], guided_);
    }
    do {
      Sample& sample = round.samples.emplace_back(run(source_->next(), is_thorough(count_++)));
      source_->tell(sample.features);
      if (!learns_from(sample.features)) sample.features.clear();
    } while (round.samples.size() < request["most"] && Heartbeat::Clock::now() < end);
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
  return {.kind = Job::Kind::batch, .request = {{"cases", cases}}};
}

Job round_of_search(std::uint64_t seed, Seconds duration, int most_cases) {
  return {.kind = Job::Kind::batch,
          .request = {{"seed", seed}, {"seconds", duration.count()}, {"most", most_cases}}};
}

Round round_in(const Reply& reply) {
  rethrow_problem(reply);
  if (!reply.outcome.failure) return reply.answer.get<Round>();
  if (reply.answer.is_null()) return {};
  return {.samples = {{.test_case = reply.answer.get<Case>(), .outcome = reply.outcome}}};
}

BatchServer serve_rounds(const Plan& plan, const Settings& settings,
                         const std::vector<Entry>& entries, bool guided) {
  return RoundServer(plan, settings, entries, guided);
}

}  // namespace rankcheck
