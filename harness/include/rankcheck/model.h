#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "rankcheck/subject.h"

namespace rankcheck {

// A network that is given to a subject as a module input. It holds no parameters itself, so that
// a wrapper in either language can own them.
class Model {
 public:
  virtual ~Model() = default;

  [[nodiscard]] virtual NamedTensors initial_parameters() const = 0;
  // `parameters` are in the order of initial_parameters().
  [[nodiscard]] virtual at::Tensor forward(const at::Tensor& rows,
                                           const std::vector<at::Tensor>& parameters) const = 0;
};

// A model under the rule of DistributedDataParallel: a backward pass through a forward pass that
// was made with sync on ends by averaging the accumulated gradients over the world.
class DataParallel : public std::enable_shared_from_this<DataParallel> {
 public:
  DataParallel(std::shared_ptr<Model> model, Group world, at::ScalarType dtype, at::Device device);

  at::Tensor forward(const at::Tensor& rows, bool sync = true);

  [[nodiscard]] const std::shared_ptr<Model>& model() const { return model_; }
  [[nodiscard]] const NamedTensors& parameters() const { return parameters_; }

 private:
  void average_after_this_backward();

  std::shared_ptr<Model> model_;
  Group world_;
  NamedTensors parameters_;
  bool averaging_queued_ = false;
};

// A model that draws random numbers for each row can still be held to a reference. Give it
// `numbered` rows, and pass what it draws, one row each, through this function. On a rank that
// returns `drawn`. In the reference it returns what the ranks drew in each row's first pass.
at::Tensor replayable_draw(const at::Tensor& numbered_rows, const at::Tensor& drawn);

}  // namespace rankcheck
