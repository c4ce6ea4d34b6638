// Names every declaration of the headers that this release installed. It has only to compile and
// link: nothing here runs.

#include <rankcheck/campaign.h>
#include <rankcheck/case.h>
#include <rankcheck/check.h>
#include <rankcheck/declaration.h>
#include <rankcheck/errors.h>
#include <rankcheck/gtest.h>
#include <rankcheck/model.h>
#include <rankcheck/mutation.h>
#include <rankcheck/result.h>
#include <rankcheck/signature.h>
#include <rankcheck/source_place.h>
#include <rankcheck/subject.h>

// The order of members is part of the interface, and clang would only warn of a change.
#ifdef __clang__
#pragma clang diagnostic error "-Wreorder-init-list"
#endif

namespace rankcheck_0ed6cca {

using namespace rankcheck;
using std::int64_t;
using std::map;
using std::optional;
using std::string;
using std::vector;

// A value to initialise a member with, which holds the member to its type.
template <typename T>
T a() {
  return T{};
}

template <typename T>
void is(const T& /*value*/) {}

template <typename... Values>
void use(const Values&... /*values*/) {}

void campaign_h() {
  const Milestone milestone{.seconds = a<double>(),
                            .cases = a<int>(),
                            .features = a<int>(),
                            .corpus = a<int>(),
                            .worker_bytes = a<int64_t>()};
  use(FindingHistory{.is_new = true,
                     .first_seen = a<string>(),
                     .accepted_because = a<string>(),
                     .hits = a<int>()});
  const FixedFinding fixed{.property = a<string>(),
                           .cause = a<string>(),
                           .first_seen = a<string>(),
                           .case_file = a<string>()};
  use(CampaignResult{.progress = vector{milestone}, .fixed = vector{fixed}});
}

void case_h() {
  use(Dtype::float64, Dtype::float32, Dtype::float16, Dtype::bfloat16);
  use(Layout::contiguous, Layout::transposed, Layout::sliced, Layout::channels_last,
      Layout::broadcast);
  use(Recipe::listed, Recipe::gaussian, Recipe::aligned, Recipe::duplicates,
      Recipe::near_duplicates, Recipe::one_hot, Recipe::large_mean, Recipe::basis);
  static_assert(std::same_as<Option, std::variant<std::monostate, bool, int64_t, double, string>>);
  const Values values{
      .recipe = a<Recipe>(), .layout = a<Layout>(), .numbers = a<vector<vector<double>>>()};
  const Step step{.rows = a<vector<int>>(), .ids = a<vector<int>>(), .eval = true};
  const Case test_case{.steps = vector{step},
                       .dims = a<map<string, int64_t>>(),
                       .options = a<map<string, Option>>(),
                       .inputs = a<map<string, Values>>(),
                       .dtype = a<Dtype>(),
                       .mixed_precision = true,
                       .autocast = a<optional<Dtype>>(),
                       .upstream_layout = a<Layout>(),
                       .group_size = a<int>(),
                       .seed = a<std::uint32_t>(),
                       .schedule = a<std::uint32_t>()};
  use(values == a<Values>(), step == a<Step>(), test_case == a<Case>());
  is<vector<int>>(test_case.rows());
  is<int>(test_case.world_size() + test_case.ranks_per_group() + test_case.groups());
  is<Dtype>(test_case.parameter_dtype());
  is<optional<double>>(as_number(a<Option>()));
}

void check_h() {
  static_assert(std::same_as<Seconds, std::chrono::duration<double>>);
  const Ranges ranges{.world_sizes = a<vector<int>>(),
                      .rows = a<vector<int>>(),
                      .dims = a<map<string, Domain>>(),
                      .dtypes = a<vector<Dtype>>(),
                      .autocast = a<optional<Dtype>>()};
  const Shard shard{.index = a<int>(), .count = a<int>()};
  is<bool>(shard.has(0));
  const Settings settings{.seed = a<std::uint64_t>(),
                          .cases = a<int>(),
                          .time = a<optional<Seconds>>(),
                          .ranges = ranges,
                          .properties = a<std::set<string>>(),
                          .jobs = a<int>(),
                          .timeout = a<Seconds>(),
                          .probe = true,
                          .strict = true,
                          .exit_first = true,
                          .audit = true,
                          .show_output = true,
                          .out = a<std::filesystem::path>(),
                          .shard = shard};
  is<Seconds>(settings.timeout);
  is<SubjectResult>(check(a<Subject>()));
  is<string>(describe(check(a<Subject>(), settings)));
}

void declaration_h() {
  const Factory factory{.build = a<std::function<std::shared_ptr<Instance>(const Rank&)>>(),
                        .stateful = true,
                        .host = a<std::function<std::shared_ptr<RankHost>(const Rank&)>>(),
                        .fork = a<std::function<int()>>(),
                        .write_script = a<std::function<string(const string&)>>()};
  use(static_cast<bool>(factory));
  static_assert(std::same_as<ModelFactory, std::function<std::shared_ptr<Model>(const Rank&)>>);
  const Declaration declaration{.family = a<string>(),
                                .inputs = a<vector<Input>>(),
                                .models = a<map<string, ModelFactory>>(),
                                .reference = factory,
                                .backward = true,
                                .uneven = true,
                                .empty = true,
                                .groups = true,
                                .strided = true,
                                .min_rows = a<int>(),
                                .world_sizes = a<vector<int>>(),
                                .dtypes = a<vector<Dtype>>(),
                                .dims = a<map<string, Domain>>(),
                                .options = a<map<string, Domain>>(),
                                .fixed_rows = true,
                                .scales = a<vector<std::pair<string, string>>>(),
                                .skip = a<vector<string>>()};
  const PlantedFault planted{.property = a<string>(),
                             .cause = a<string>(),
                             .smallest_rows = a<vector<int>>(),
                             .smallest_dims = a<map<string, int64_t>>(),
                             .cases = a<int>()};
  const Subject subject{.name = a<string>(),
                        .declaration = declaration,
                        .factory = factory,
                        .planted = optional(planted),
                        .target = a<string>(),
                        .place = a<SourcePlace>()};
  is<bool>(register_subject(subject));
  is<bool>(register_subject(subject, std::source_location::current()));
  is<bool>(register_family(Family{.name = a<string>(),
                                  .signature = a<Signature>(),
                                  .models = a<map<string, ModelFactory>>(),
                                  .reference = factory}));
  is<vector<Subject>>(registered_subjects());
  is<map<string, Family>>(registered_families());
}

void errors_h() {
  is<std::runtime_error>(UsageError("text"));
  is<std::runtime_error>(UsageError(a<string>()));
}

void gtest_h() {
  is<testing::AssertionResult>(passes(a<Subject>()));
  is<testing::AssertionResult>(passes(a<Subject>(), {.cases = 1}));
  is<testing::AssertionResult>(passes("name"));
  is<testing::AssertionResult>(passes("name", {.cases = 1}));
}

class OwnModel final : public Model {
 public:
  [[nodiscard]] NamedTensors initial_parameters() const override { return {}; }
  [[nodiscard]] at::Tensor forward(const at::Tensor& rows,
                                   const vector<at::Tensor>& /*parameters*/) const override {
    return rows;
  }
};

void model_h() {
  DataParallel wrapped(std::make_shared<OwnModel>(), a<Group>(), at::kDouble, at::kCPU);
  is<at::Tensor>(wrapped.forward(wrapped.forward(a<at::Tensor>()), /*sync=*/false));
  is<std::shared_ptr<Model>>(wrapped.model());
  is<NamedTensors>(wrapped.parameters());
  is<std::shared_ptr<DataParallel>>(wrapped.shared_from_this());
  is<at::Tensor>(replayable_draw(a<at::Tensor>(), a<at::Tensor>()));
}

void mutation_h() {
  use(MutantStatus::killed, MutantStatus::survived, MutantStatus::equivalent);
  const MutantResult mutant{.id = a<string>(),
                            .operator_name = a<string>(),
                            .location = a<string>(),
                            .place = a<SourcePlace>(),
                            .status = a<MutantStatus>(),
                            .cases = a<int>(),
                            .cases_changed = a<int>(),
                            .properties = a<vector<string>>(),
                            .needs = a<vector<string>>(),
                            .advice = a<string>(),
                            .killed_by_fixed_test = true};
  const MutationResult result{.mutants = vector{mutant},
                              .untried = a<int>(),
                              .fixed_test_holds = true,
                              .killers = a<vector<string>>()};
  is<int>(result.count(MutantStatus::killed));
  is<optional<double>>(result.score());
}

void result_h() {
  const Array array{.shape = a<vector<int64_t>>(), .data = a<vector<double>>()};
  use(array == a<Array>());
  static_assert(std::same_as<NamedArrays, map<string, Array>>);
  const Exhibit exhibit{.rows = a<vector<int>>(),
                        .inputs = a<NamedArrays>(),
                        .label = a<string>(),
                        .by_row = true,
                        .expected = array,
                        .got = array};
  const PairMap pair_map{.row_input = a<string>(),
                         .column_input = a<string>(),
                         .row_shards = a<vector<int>>(),
                         .column_shards = a<vector<int>>(),
                         .expected = array,
                         .got = array};
  const RankTrace::Call call{.ordinal = a<int>(), .text = a<string>(), .stuck = true};
  const RankTrace trace{.finished = true, .calls = vector{call}};
  const Finding finding{.property = a<string>(),
                        .cause = a<string>(),
                        .tensor = a<string>(),
                        .factor = a<string>(),
                        .message = a<string>(),
                        .detail = a<string>(),
                        .smallest = a<Case>(),
                        .original = a<Case>(),
                        .cases_to_find = a<int>(),
                        .seconds_to_find = a<double>(),
                        .case_file = a<string>(),
                        .only_on_backend = a<string>(),
                        .exhibit = optional(exhibit),
                        .pair_map = optional(pair_map),
                        .trace = vector{trace},
                        .signature = a<string>(),
                        .script = a<string>(),
                        .script_file = a<string>(),
                        .history = a<optional<FindingHistory>>()};
  is<string>(finding.property);
  is<string>(finding.cause);
  is<string>(finding.signature);
  use(Verdict::pass, Verdict::fail, Verdict::error, Verdict::inconclusive);
  use(Tally{.cases = a<int>(), .inconclusive = a<int>(), .discarded = a<int>()});
  const Coverage coverage{.dtypes = a<map<Dtype, Tally>>(),
                          .world_sizes = a<std::set<int>>(),
                          .cases_by_world_size_and_dtype = a<map<std::pair<int, Dtype>, int>>(),
                          .properties = a<map<string, int>>(),
                          .not_tried = a<vector<string>>()};
  is<Tally>(coverage.total());
  const Probe probe{.claim = a<string>(), .holds = true, .detail = a<string>()};
  use(SubjectResult{.name = a<string>(),
                    .verdict = a<Verdict>(),
                    .reason = a<string>(),
                    .reference = a<string>(),
                    .cases = a<int>(),
                    .replayed = a<int>(),
                    .seconds = a<double>(),
                    .findings = vector{finding},
                    .warnings = a<std::set<string>>(),
                    .notes = a<std::set<string>>(),
                    .skipped = a<vector<string>>(),
                    .coverage = coverage,
                    .probes = vector{probe},
                    .place = a<SourcePlace>(),
                    .mutation = a<optional<MutationResult>>(),
                    .campaign = a<optional<CampaignResult>>()});
}

void signature_h() {
  const Domain domain{.listed = a<vector<Option>>(),
                      .low = a<double>(),
                      .high = a<double>(),
                      .whole = true,
                      .usual = a<vector<double>>()};
  is<bool>(domain.contains(a<Option>()));
  is<vector<Domain>>(
      {one_of({true, "text"}), between(0, 1), between(0, 1, {0.5}), whole_between(1, 2)});
  static_assert(std::same_as<Extent, std::variant<int64_t, string>>);
  use(Input::Kind::rows, Input::Kind::shared, Input::Kind::labels, Input::Kind::tokens,
      Input::Kind::choice, Input::Kind::module);
  const Input input{.name = a<string>(),
                    .kind = a<Input::Kind>(),
                    .dims = a<vector<Extent>>(),
                    .unit = true,
                    .grad = true,
                    .domain = optional(domain),
                    .classes = a<Extent>(),
                    .pad = a<optional<int64_t>>(),
                    .folded = true,
                    .ndim_option = a<string>(),
                    .numbered = true,
                    .tied_to = a<string>()};
  is<bool>(input.is_split() || input.is_embedding() || input.is_scalar() || input.is_tensor());
  static_assert(kNumberColumns == 3 && kNumberBase == 128);
  is<vector<Input>>({rows("x", {"d", 3}), rows("x", {"d"}, RowTraits{.unit = true, .grad = true}),
                     shared("s"), shared("s", {"d"}, domain, /*grad=*/false), labels("y", 10),
                     tokens("t", "length", 100), tokens("t", "length", 100, 0), choice("c", domain),
                     module("m")});
  use(Signature::Output::loss, Signature::Output::own_rows, Signature::Output::all_rows);
  const Signature signature{.inputs = vector{input},
                            .output = a<Signature::Output>(),
                            .backward = true,
                            .dims = a<map<string, Domain>>(),
                            .options = a<map<string, Domain>>(),
                            .exposed_masks = a<vector<string>>(),
                            .exposed_statistics = a<vector<string>>(),
                            .contrastive = true,
                            .layer_arguments = a<vector<string>>(),
                            .ignored_buffers = a<vector<string>>(),
                            .admits = a<std::function<bool(const Case&)>>()};
  is<bool>(signature.is_layer() || signature.has_modules());
}

void source_place_h() {
  use(SourcePlace{.file = a<string>(),
                  .line = a<int>(),
                  .column = a<int>(),
                  .end_line = a<int>(),
                  .end_column = a<int>()});
}

class OnlyAStep : public Instance {
 public:
  explicit OnlyAStep(const Rank& /*rank*/) {}
  NamedTensors step(const Rank& rank) override { return as_terms(as_terms(rank.tensor("x"))); }
};

class OwnInstance final : public OnlyAStep {
 public:
  OwnInstance(const Rank& rank, int /*argument*/) : OnlyAStep(rank) {}
  State state() override {
    use(Instance::state());
    return {.parameters = a<NamedTensors>(),
            .buffers = a<NamedTensors>(),
            .synced_parameters = a<NamedTensors>()};
  }
  void backward(const vector<at::Tensor>& roots, const vector<at::Tensor>& gradients) override {
    Instance::backward(roots, gradients);
  }
};

void subject_h() {
  static_assert(std::same_as<Group, c10::intrusive_ptr<c10d::ProcessGroup>>);
  static_assert(std::same_as<NamedTensors, vector<std::pair<string, at::Tensor>>>);
  const Rank rank{.world = a<Group>(),
                  .group = a<Group>(),
                  .rank = a<int>(),
                  .world_size = a<int>(),
                  .dtype = at::kDouble,
                  .parameter_dtype = at::kDouble,
                  .device = at::Device(at::kCPU),
                  .test_case = a<const Case*>(),
                  .rows = a<int>(),
                  .training = true,
                  .shards = a<vector<int>>(),
                  .tensors = a<map<string, at::Tensor>>(),
                  .models = a<map<string, std::shared_ptr<DataParallel>>>()};
  is<at::Tensor>(rank.tensor("x"));
  is<at::Tensor>(rank.model("m").forward(a<at::Tensor>()));
  is<Option>(rank.option("c"));
  is<double>(rank.number("c"));
  is<bool>(rank.flag("c"));
  is<int64_t>(rank.dim("d"));
  is<Factory>(stateless([](const Rank&) { return a<NamedTensors>(); }));
  is<Factory>(stateful<OnlyAStep>());
  is<Factory>(stateful<OwnInstance>(1));
  expose("mask", a<at::Tensor>());
  is<Group>(new_group({0, 1}));
  const CallSite site;
  const CallSite placed(std::source_location::current());
  is<std::source_location>(CallSite::innermost()->location());
  use(RANKCHECK_JOIN(si, te), RANKCHECK_JOIN_TOKENS(pla, ced));
  RANKCHECK_SUBJECT("name", {.family = "gather"},
                    stateless([](const Rank& each) { return each.tensor("x"); }));
}

}  // namespace rankcheck_0ed6cca
