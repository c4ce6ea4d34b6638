#include "harness/runner/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/base/interrupt.h"
#include "harness/base/text.h"
#include "harness/case/mesh.h"
#include "harness/runner/as_gloo.h"

namespace rankcheck {
namespace {

struct Claim {
  std::string name;
  bool Space::* flag;
  bool (*is_exercised_by)(const Signature&, const Case&);
};

Probe probe(const Claim& claim, Plan plan, Settings settings, const Progress& progress) {
  for (Space* space : {&plan.space, &plan.declared}) {
    space->*claim.flag = true;
    space->uneven = space->uneven || space->empty;
  }
  settings.out.clear();
  settings.strict = settings.finds_places = false;
  Session session(plan, settings, [&](const std::string&, double done) {
    progress("probing " + claim.name, done);
  });
  session.search([&](const Case& each) { return claim.is_exercised_by(plan.signature(), each); });
  const SubjectResult result = session.finish();
  if (result.findings.empty()) {
    const bool held = result.verdict == Verdict::pass;
    return {.claim = claim.name,
            .holds = held,
            .detail = held ? fmt::format("on {}; it may declare {}=True",
                                         counted(result.cases, "case"), claim.name)
                           : "not judged: " + result.reason};
  }
  const Finding& finding = result.findings.front();
  return {.claim = claim.name,
          .detail = fmt::format("{} ({}), with rows {}", finding.property, finding.cause,
                                finding.smallest.rows())};
}

std::vector<Claim> unclaimed(const Plan& plan) {
  std::vector<Claim> claims;
  if (!plan.declared.uneven) claims.push_back({"uneven", &Space::uneven, has_uneven_pieces});
  if (!plan.declared.empty) claims.push_back({"empty", &Space::empty, has_empty_piece});
  if (!plan.declared.groups && plan.signature().takes_subgroups) {
    claims.push_back({"groups", &Space::groups,
                      [](const Signature&, const Case& each) { return each.groups() > 1; }});
  }
  return claims;
}

}  // namespace

SubjectResult check_plan(const Plan& plan, const Settings& settings, const Progress& progress) {
  SubjectResult result = [&] {
    Session session(plan, settings, progress);
    session.search();
    return session.finish();
  }();
  also_try_as_gloo(plan, settings, progress, result);
  if (!settings.probe || result.verdict == Verdict::error) return result;
  for (const Claim& claim : unclaimed(plan)) {
    if (!is_interrupted()) result.probes.push_back(probe(claim, plan, settings, progress));
  }
  return result;
}

SubjectResult check(const Subject& subject, const Settings& settings) {
  Plan plan = make_plan(subject, settings.ranges);
  plan.like = likeness_of(settings.like);
  return check_plan(plan, settings, [](const std::string&, double) {});
}

}  // namespace rankcheck
