#include <ATen/ATen.h>

#include <cmath>
#include <numeric>

#include "harness/base/random.h"
#include "harness/case/precision.h"
#include "harness/oracle/trial.h"
#include "harness/tensors/tensors.h"
#include "properties/slope.h"
#include "tests/support.h"

// The independent computations here are plain loops, and use no tensor op.
namespace rankcheck {
namespace {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;

Matrix rows_of(const Array& array) {
  Matrix rows;
  for (std::int64_t row = 0; row < array.shape[0]; ++row) {
    rows.push_back(slice_rows(array, row, 1).data);
  }
  return rows;
}

double inner(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double softmax_loss(const Matrix& from, const Matrix& to, double scale, std::size_t stride = 1) {
  double total = 0;
  for (std::size_t i = 0; i < from.size(); ++i) {
    double sum = 0;
    for (const Vector& other : to) sum += std::exp(scale * inner(from[i], other));
    total += std::log(sum) - (scale * inner(from[i], to[i * stride]));
  }
  return total / static_cast<double>(from.size());
}

class Family : public testing::Test {
 protected:
  void run(const std::string& subject, const std::map<std::string, std::int64_t>& dims,
           const std::map<std::string, Option>& options, const std::vector<int>& rows = {2, 3}) {
    plan_ = plan_of(subject);
    trial_ = std::make_unique<Trial>(plan_, case_of(plan_, rows, dims, options));
  }

  [[nodiscard]] Matrix input(const std::string& name) const {
    return rows_of(trial_->batch.steps[0].inputs.at(name));
  }
  [[nodiscard]] const StepRecord& record() const {
    return trial_->reference().run().ranks[0].steps[0];
  }

  // Checks the loss, and each element of each gradient against central differences.
  void expect_loss(double expected) const {
    constexpr double kStep = 1e-6;
    EXPECT_NEAR(loss_of(record()), expected, 1e-12);
    ASSERT_FALSE(record().gradients.empty());
    for (const auto& [name, gradient] : record().gradients) {
      for (std::size_t i = 0; i < gradient->data.size(); ++i) {
        Array axis = zeros(gradient->shape);
        axis.data[i] = 1;
        const SharedArrays direction{{name, axis}};
        const auto loss_at = [&](double distance) {
          return loss_of(
              run_reference(plan_, trial_->test_case, moved(trial_->batch, 0, direction, distance))
                  .ranks[0]
                  .steps[0]);
        };
        EXPECT_NEAR(gradient->data[i], (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep), 1e-7)
            << name;
      }
    }
  }

  Plan plan_;
  std::unique_ptr<Trial> trial_;
};

TEST_F(Family, Gather) {
  run("gather/padded", {{"d", 3}}, {});
  const Batch::StepInputs& step = trial_->batch.steps[0];
  EXPECT_EQ(record().output, step.inputs.at("x"));
  EXPECT_NE(step.upstream[0], step.upstream[1]);
  expect_loss(dot(step.inputs.at("x"), step.upstream[0]) +
              dot(step.inputs.at("x"), step.upstream[1]));
}

TEST_F(Family, Clip) {
  run("clip/local", {{"d", 3}}, {{"scale", 5.0}});
  expect_loss((softmax_loss(input("image"), input("text"), 5) +
               softmax_loss(input("text"), input("image"), 5)) /
              2);
}

TEST_F(Family, Siglip) {
  run("siglip/ring", {{"d", 3}}, {{"scale", 5.0}, {"bias", -2.0}});
  double total = 0;
  for (int i = 0; i < 5; ++i) {
    for (int j = 0; j < 5; ++j) {
      total += std::log1p(
          std::exp((i == j ? -1 : 1) * ((5 * inner(input("image")[i], input("text")[j])) - 2)));
    }
  }
  expect_loss(total / 5);
}

TEST_F(Family, Simclr) {
  run("simclr/masks", {{"d", 3}}, {{"temperature", 0.5}});
  Matrix views = input("view1");
  std::ranges::copy(input("view2"), std::back_inserter(views));
  double total = 0;
  for (int i = 0; i < 10; ++i) {
    double sum = 0;
    for (int j = 0; j < 10; ++j) sum += i == j ? 0 : std::exp(2 * inner(views[i], views[j]));
    total += std::log(sum) - (2 * inner(views[i], views[(i + 5) % 10]));
  }
  expect_loss(total / 10);
}

TEST_F(Family, SimclrMasksOfRankZeroAreTheKnownOnes) {
  run("simclr/masks", {{"d", 3}}, {}, {2, 2});
  const Matrix positives{{0, 0, 1, 0, 0, 0, 0, 0},
                         {0, 0, 0, 1, 0, 0, 0, 0},
                         {1, 0, 0, 0, 0, 0, 0, 0},
                         {0, 1, 0, 0, 0, 0, 0, 0}};
  const Vector even{0, 1, 0, 1, 1, 1, 1, 1};
  const Vector odd{1, 0, 1, 0, 1, 1, 1, 1};
  for (const StepRecord& each : {record(), trial_->subject().ranks[0].steps[0]}) {
    EXPECT_EQ(rows_of(slice_rows(each.exposed.at("pos_mask"), 0, 4)), positives);
    EXPECT_EQ(rows_of(slice_rows(each.exposed.at("neg_mask"), 0, 4)),
              (Matrix{even, odd, even, odd}));
  }
}

TEST_F(Family, SimclrDescendsOnTheKnownRows) {
  run("simclr/masks", {{"d", 3}}, {{"temperature", 0.1}}, {2});
  Batch batch = trial_->batch;
  batch.steps[0].inputs["view1"].data = batch.steps[0].inputs["view2"].data = {1, 0, 1, 0, 1, 0};
  const StepRecord before = run_subject(plan_, trial_->test_case, batch).ranks[0].steps[0];
  const auto after = run_reference(plan_, trial_->test_case, moved(batch, 0, before.gradients, -1));
  EXPECT_LT(loss_of(after.ranks[0].steps[0]), loss_of(before));
}

TEST_F(Family, Infonce) {
  run("infonce/local", {{"d", 3}, {"k", 3}}, {{"scale", 5.0}});
  expect_loss(softmax_loss(input("queries"), input("documents"), 5, 3));
}

TEST_F(Family, Gradcache) {
  run("gradcache/chunked", {{"d", 3}, {"k", 2}, {"features", 2}}, {{"scale", 5.0}});
  const auto linear = [&](const std::string& layer, const Vector& row) {
    Vector result = trial_->batch.parameters.at(layer + "_bias")->data;
    const Matrix weight = rows_of(trial_->batch.parameters.at(layer + "_weight"));
    for (std::size_t i = 0; i < result.size(); ++i) result[i] += inner(weight[i], row);
    return result;
  };
  const auto embed = [&](const std::string& tower, Matrix rows) {
    for (Vector& row : rows) {
      row = linear(tower + ".hidden", row);
      for (double& value : row) value = std::tanh(value);
      row = linear(tower + ".output", row);
      const double norm = std::sqrt(inner(row, row));
      for (double& value : row) value /= norm;
    }
    return rows;
  };
  expect_loss(softmax_loss(embed("query_tower", input("queries")),
                           embed("document_tower", input("documents")), 5, 2));
}

TEST_F(Family, Syncbn) {
  run("syncbn/welford", {{"channels", 2}}, {{"momentum", 0.25}, {"eps", 0.01}});
  const Batch& batch = trial_->batch;
  Matrix upstream = rows_of(batch.steps[0].upstream[0]);
  std::ranges::copy(rows_of(batch.steps[0].upstream[1]), std::back_inserter(upstream));
  const Matrix x = input("x");
  double loss = 0;
  for (int channel = 0; channel < 2; ++channel) {
    const auto of = [&](const SharedArrays& arrays, const std::string& name) {
      return arrays.at(name)->data[channel];
    };
    double mean = 0;
    double squares = 0;
    for (const Vector& row : x) mean += row[channel] / 5;
    for (const Vector& row : x) squares += std::pow(row[channel] - mean, 2);
    for (int row = 0; row < 5; ++row) {
      const double normalised = (x[row][channel] - mean) / std::sqrt((squares / 5) + 0.01);
      loss += upstream[row][channel] *
              ((normalised * of(batch.parameters, "weight")) + of(batch.parameters, "bias"));
    }
    EXPECT_NEAR(of(record().buffers, "running_mean"),
                std::lerp(of(batch.buffers, "running_mean"), mean, 0.25), 1e-12);
    EXPECT_NEAR(of(record().buffers, "running_var"),
                std::lerp(of(batch.buffers, "running_var"), squares / 4, 0.25), 1e-12);
    EXPECT_NEAR(of(record().parameters, "bias"),
                of(batch.parameters, "bias") - (kLearningRate * of(record().gradients, "bias") / 2),
                1e-12);
  }
  expect_loss(loss);
}

TEST(Rounding, AgreesWithPyTorchsCasts) {
  Random random(5);
  for (const Dtype dtype : {Dtype::float32, Dtype::float16, Dtype::bfloat16}) {
    for (int i = 0; i < 2000; ++i) {
      // From a float32, which PyTorch casts through and would otherwise round twice.
      const double value =
          static_cast<float>(random.gaussian() * std::exp(12 * random.symmetric()));
      ASSERT_EQ(round_to(dtype, value),
                at::scalar_tensor(value, at::kDouble).to(scalar_type_of(dtype)).item<double>());
    }
  }
}

}  // namespace
}  // namespace rankcheck
