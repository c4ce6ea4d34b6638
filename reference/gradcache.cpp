#include <cmath>

#include "rankcheck/model.h"
#include "reference/contrastive.h"

namespace rankcheck::reference {
namespace {

// Linear, tanh, dropout, linear, and normalisation.
class Tower final : public Model {
 public:
  explicit Tower(const Rank& rank)
      : features_(rank.dim("features")), width_(rank.dim("d")), dropout_(rank.number("dropout")) {}

  [[nodiscard]] NamedTensors initial_parameters() const override {
    const auto weights = [](std::int64_t outputs, std::int64_t inputs) {
      return at::randn({outputs, inputs}, at::kDouble) / std::sqrt(inputs);
    };
    return {{"hidden_weight", weights(kHidden, features_)},
            {"hidden_bias", at::randn({kHidden}, at::kDouble) / 2},
            {"output_weight", weights(width_, kHidden)},
            {"output_bias", at::randn({width_}, at::kDouble) / 2}};
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& rows,
                                   const std::vector<at::Tensor>& parameters) const override {
    at::Tensor hidden =
        at::linear(rows.slice(1, 0, features_), parameters[0], parameters[1]).tanh();
    if (dropout_ > 0) {
      const at::Tensor kept =
          at::rand(hidden.sizes(), hidden.options().dtype(at::kDouble)) >= dropout_;
      hidden = hidden * replayable_draw(rows, kept) / (1 - dropout_);
    }
    const at::Tensor output = at::linear(hidden, parameters[2], parameters[3]);
    return output / at::linalg_vector_norm(output, 2, 1, /*keepdim=*/true);
  }

 private:
  static constexpr std::int64_t kHidden = 6;

  std::int64_t features_;
  std::int64_t width_;
  double dropout_;
};

std::shared_ptr<Model> make_tower(const Rank& rank) {
  return std::make_shared<Tower>(rank);
}

std::string first_tower_if_tied(const Case& test_case) {
  return std::get<bool>(test_case.options.at("tied")) ? "query_tower" : "";
}

// The whole batch in one pass, which is what GradCache stands in for.
at::Tensor full_batch_step(const Rank& batch) {
  const at::Tensor queries =
      batch.model("query_tower").forward(batch.tensor("queries"), /*sync=*/false);
  const at::Tensor documents =
      batch.model("document_tower").forward(batch.tensor("documents"), /*sync=*/false);
  const at::Tensor loss =
      cross_entropy_on_diagonal(batch.tensor("scale") * queries.mm(documents.t()), batch.dim("k"));
  loss.backward();
  return loss;
}

const bool kGradcacheRegistered = register_family({
    .name = "gradcache",
    .signature = {.inputs = {module("query_tower"),
                             {.name = "document_tower",
                              .kind = Input::Kind::module,
                              .form = {.same_as = first_tower_if_tied}},
                             {.name = "queries", .dims = {"features"}, .form = numbered_rows()},
                             {.name = "documents",
                              .dims = {"k", "features"},
                              .form = numbered_rows({.merges_first_dim = true})},
                             logit_scale(),
                             choice("chunk", whole_between(1, 5))},
                  .backward = true,
                  // A unit embedding of one element has no gradient.
                  .dims = {{"k", whole_between(1, 4)},
                           {"features", whole_between(1, 16)},
                           {"d", whole_between(2, 16)}},
                  .options = {{"dropout", one_of({0.0, 0.25})}, {"tied", one_of({false, true})}},
                  .micro_batch_option = "chunk"},
    .models = {{"query_tower", make_tower}, {"document_tower", make_tower}},
    .reference = stateless(full_batch_step),
});

}  // namespace
}  // namespace rankcheck::reference
