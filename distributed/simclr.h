#pragma once

#include "distributed/infonce.h"

// A rank's rows are its images' view 1 and then their view 2, and the gathered columns are those
// of one rank after another. `images` are the shards of one view.
namespace rankcheck::distributed {

// For each of the rank's rows: the column of the row itself, and of its other view.
at::Tensor own_columns(const Shards& images);
at::Tensor other_view_columns(const Shards& images);

at::Tensor masked_log_sum_exp(const at::Tensor& logits, const at::Tensor& counted);

struct SimclrParts {
  std::function<at::Tensor(const Shards& images)> itself = own_columns;
  std::function<at::Tensor(const Shards& images)> positive = other_view_columns;
  std::function<at::Tensor(const at::Tensor& logits, const at::Tensor& counted)> log_sum_exp =
      masked_log_sum_exp;
};

at::Tensor masked_simclr(const Rank& rank, const SimclrParts& parts);
Factory masked_simclr_subject(SimclrParts parts);

}  // namespace rankcheck::distributed
