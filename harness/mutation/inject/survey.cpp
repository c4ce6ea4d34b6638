#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <set>

#include "harness/mutation/inject/call_operators.h"
#include "harness/mutation/inject/forward_sums.h"
#include "harness/mutation/inject/identity_operators.h"
#include "harness/mutation/inject/mutant.h"
#include "harness/mutation/inject/op_operators.h"
#include "harness/record/serial.h"
#include "harness/report/words/failures.h"
#include "harness/sites/site.h"
#include "harness/tensors/tensors.h"
#include "harness/world/run.h"
#include "rankcheck/errors.h"

namespace rankcheck {

RANKCHECK_MESSAGE(Site, key, in_backward, place, function)

namespace {

struct Sighting {
  Site site;
  std::string op;
  std::string shown_op;  // A collective has the name that findings give it.
  std::set<std::string> applying;
  std::set<std::string> ruled_out;
};

RANKCHECK_MESSAGE(Sighting, site, op, shown_op, applying, ruled_out)

class Survey final : public Instrument {
 public:
  std::unique_ptr<RankInstrument> attach() override;

  [[nodiscard]] Maker maker() const override {
    return [](const Packed&) -> std::shared_ptr<Instrument> { return std::make_shared<Survey>(); };
  }
  [[nodiscard]] Packed settings() const override { return {}; }
  [[nodiscard]] Packed observations() const override { return pack(sightings); }

  void add_observations(const Packed& more) override {
    for (Sighting& seen : unpack<std::vector<Sighting>>(more)) {
      Sighting& own = at(seen.site, seen.op);
      own.shown_op = seen.shown_op;
      own.applying.merge(seen.applying);
      own.ruled_out.merge(seen.ruled_out);
    }
  }

  Sighting& at(const Site& site, std::string_view op) {
    const auto [entry, is_new] = indices_.try_emplace(site.key, sightings.size());
    if (is_new) sightings.push_back({.site = site, .op = std::string(op)});
    return sightings[entry->second];
  }
  [[nodiscard]] bool knows(const Site& site) const { return indices_.contains(site.key); }

  std::deque<Sighting> sightings;  // In the order in which they were first reached.

 private:
  std::map<std::uint64_t, std::size_t> indices_;
};

class Surveyor final : public RankInstrument {
 public:
  explicit Surveyor(Survey& survey) : survey_(survey) {}

  void on_op(TappedOp& op) override {
    for_each_tensor(op.arguments(), [&](const at::Tensor& tensor) { read(tensor); });
    std::optional<Site> site = sites_.find(op);
    if (site && !survey_.knows(*site)) site = describer_.find(op);
    if (!site) {
      op.run();
    } else if (op.is_collective()) {
      collective_ = &survey_.at(*site, op.name());
      op.run();
      const Site& described = std::exchange(collective_, nullptr)->site;
      sites_.remember(described);
      describer_.remember(described);
    } else {
      try_op_operators(op, survey_.at(*site, op.name()));
    }
  }

  std::shared_ptr<Request> post(Call call, Transport& transport) override {
    if (collective_ != nullptr) {
      const PlainOps plain;
      collective_->shown_op = name_of(call.operation);
      for (const CallOperator& each : call_operators()) {
        if (!collective_->applying.contains(each.name) && each.change(call, history_)) {
          collective_->applying.insert(each.name);
        }
      }
      history_.add(call);
      sums_.add(call, collective_->site.key);
    }
    return transport.post(std::move(call));
  }

  void on_result(const std::string& /*name*/, at::Tensor& tensor) override { read(tensor); }

 private:
  void read(const at::Tensor& tensor) {
    for (const std::uint64_t key : sums_.take(tensor, /*adds_sum=*/false)) {
      survey_.at({.key = key}, "").applying.emplace(kSumInBothPasses);
    }
  }

  static void try_op_operators(TappedOp& op, Sighting& sighting) {
    std::vector<c10::IValue> values(op.arguments().begin(), op.arguments().end());
    const OpArguments arguments = arguments_of(op, values);
    op.run();
    const c10::IValue* result = changeable_result(op, arguments);
    for (const OpOperator& each : op_operators()) {
      if (each.precondition && !each.precondition(arguments)) sighting.ruled_out.insert(each.name);
      if (sighting.applying.contains(each.name) || sighting.ruled_out.contains(each.name)) continue;
      std::vector<c10::IValue> copies = values;
      if ((each.change_arguments && each.change_arguments(arguments_of(op, copies))) ||
          (each.change_result && result != nullptr &&
           each.change_result(arguments, result->toTensor()).defined())) {
        sighting.applying.insert(each.name);
      }
    }
  }

  Survey& survey_;
  SiteFinder sites_{false};
  SiteFinder describer_{true};
  Sighting* collective_ = nullptr;  // The one that is being made.
  CallHistory history_;
  ForwardSums sums_;
};

std::unique_ptr<RankInstrument> Survey::attach() {
  return std::make_unique<Surveyor>(*this);
}

std::string file_and_line(const SourcePlace& place) {
  return fmt::format("{}:{}", std::filesystem::path(place.file).filename().string(), place.line);
}

// `ordinals` counts the sites that would otherwise share a name.
void add_mutants(const Sighting& sighting, std::map<std::string, int>& ordinals,
                 std::vector<Mutant>& mutants) {
  const Site& site = sighting.site;
  const std::string& op = sighting.shown_op.empty() ? sighting.op : sighting.shown_op;
  const std::string where = site.function ? *site.function : file_and_line(site.place);
  const std::string name = fmt::format("{}{}{}{}", where, where.empty() ? "" : ":",
                                       site.in_backward ? "backward:" : "", op);
  const int ordinal = ++ordinals[name];
  const std::string what =
      fmt::format("{} #{}{}", op, ordinal, site.in_backward ? " in backward" : "");
  const std::string location =
      site.place.file.empty() ? what + (where.empty() ? "" : ", under " + where)
                              : fmt::format("{}:{}: {}", site.place.file, site.place.line, what);
  const auto add = [&](const auto& operators) {
    for (const auto& each : operators) {
      if (!sighting.applying.contains(each.name) || sighting.ruled_out.contains(each.name))
        continue;
      mutants.push_back({.id = fmt::format("{}#{}:{}", name, ordinal, each.name),
                         .operator_name = each.name,
                         .location = location,
                         .place = site.place,
                         .op = sighting.op,
                         .site = site.key});
    }
  };
  add(call_operators());
  add(std::array{CallOperator{.name = std::string(kSumInBothPasses)}});
  add(op_operators());
}

}  // namespace

std::vector<Mutant> survey_mutants(const Plan& plan, const std::vector<Case>& cases) {
  Survey survey;
  for (const Case& test_case : cases) {
    const Batch batch = prepare_batch(plan, test_case);
    // Code that only fills a global cache would never run again, and so must not be mutated.
    if (plan.subject.factory.host) run_subject(plan, test_case, batch);
    const Run watched = run_subject(plan, test_case, batch, {.instrument = &survey});
    // That failure would seem to kill every mutant.
    if (watched.failure && !run_subject(plan, test_case, batch).failure) {
      throw UsageError("it cannot be mutated, since with its ops intercepted it " +
                       what_reference_does(*watched.failure));
    }
  }
  std::vector<Mutant> mutants;
  std::map<std::string, int> ordinals;
  for (const Sighting& sighting : survey.sightings) add_mutants(sighting, ordinals, mutants);
  if (plan.declared.world_sizes.back() == 1) return mutants;
  const SourcePlace& place = plan.subject.place;
  for (const IdentityOperator& each : kIdentityOperators) {
    mutants.push_back({.id = fmt::format("subject:{}", each.name),
                       .operator_name = std::string(each.name),
                       .location = fmt::format("{}:{}: the whole subject", place.file, place.line),
                       .place = place});
  }
  return mutants;
}

}  // namespace rankcheck
