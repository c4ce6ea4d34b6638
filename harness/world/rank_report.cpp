#include "harness/world/rank_report.h"

#include <fmt/format.h>

#include <utility>

#include "rankcheck/errors.h"

namespace rankcheck {

RankReport play_rank(const Role& role, const std::function<void(RankProgram&)>& action) {
  const RankContext& context = RankContext::current();
  RankReport report;
  const auto raise = [&](const SubjectError& error) {
    report.failure =
        Failure{.property = "completes",
                .cause = "exception",
                .message = fmt::format("Rank {} raised {}", context.rank, error.what()),
                .detail = error.traceback(),
                .kind = error.type(),
                .step = context.step};
  };
  try {
    RankProgram program(role, report.record, report.ops);
    action(program);
  } catch (const UsageError& error) {
    report.misuse = error.what();
    raise({"UsageError", error.what()});
  } catch (const SubjectError& error) {
    raise(error);
  } catch (const c10::Error& error) {
    raise({"c10::Error", error.what_without_backtrace()});
  } catch (const std::exception& error) {
    raise({c10::demangle(typeid(error).name()), error.what()});
  } catch (...) {
    raise({"an exception", "it is not a std::exception"});
  }
  report.calls = context.calls;
  report.waits_in_backward = context.waits_in_backward;
  return report;
}

Run collect_run(Simulator& simulator, int ranks, const std::function<RankReport(int rank)>& play) {
  Run run;
  run.ranks.resize(ranks);
  simulator.run([&](int rank) {
    RankReport report = play(rank);
    if (report.failure && !simulator.failure()) {
      run.misuse = report.misuse;
      simulator.fail(*report.failure);
    }
    run.ranks[rank] = std::move(report.record);
    run.ops.dtypes.merge(report.ops.dtypes);
    run.ops.has_kinks = run.ops.has_kinks || report.ops.has_kinks;
    run.calls += report.calls;
    run.waits_in_backward += report.waits_in_backward;
  });
  run.failure = simulator.failure();
  run.warnings = simulator.warnings();
  return run;
}

}  // namespace rankcheck
