#include "distributed/gather.h"

#include <utility>

namespace rankcheck::distributed {

at::Tensor gather_by_all_reduce(const at::Tensor& own_rows, const Shards& shards) {
  return with_backward(own_rows, concatenate_over_ranks(own_rows, shards),
                       [shards](const at::Tensor& upstream) {
                         return shards.own_part(sum_over_ranks(shards.group, upstream));
                       });
}

at::Tensor gather_by_reduce_scatter(const at::Tensor& own_rows, const Shards& shards) {
  return with_backward(
      own_rows, concatenate_over_ranks(own_rows, shards), [shards](const at::Tensor& upstream) {
        return sum_and_scatter(shards.group, upstream.contiguous().split_with_sizes(shards.rows));
      });
}

// Only pieces of one size are exchanged, and autograd takes care of the padding.
at::Tensor gather_padded(const at::Tensor& own_rows, const Shards& shards) {
  const at::Tensor piece = padded(own_rows, shards);
  const at::Tensor stack =
      with_backward(piece, stack_over_ranks(shards.group, piece),
                    [group = shards.group](const at::Tensor& upstream) {
                      return sum_and_scatter(group, upstream.contiguous().unbind());
                    });
  return without_padding(stack, shards);
}

at::Tensor gather_spliced(const at::Tensor& own_rows, const Shards& shards) {
  Tensors pieces = concatenate_over_ranks(own_rows, shards).split_with_sizes(shards.rows);
  pieces[shards.rank()] = own_rows;
  return at::cat(pieces);
}

Factory gather_subject(Gather gather) {
  return stateless([gather = std::move(gather)](const Rank& rank) {
    return gather(rank.tensor("x"), shards_of(rank));
  });
}

RANKCHECK_SUBJECT("gather/all_reduce", any_shards("gather"), gather_subject(gather_by_all_reduce));
RANKCHECK_SUBJECT("gather/reduce_scatter", any_shards("gather"),
                  gather_subject(gather_by_reduce_scatter));
RANKCHECK_SUBJECT("gather/padded", any_shards("gather"), gather_subject(gather_padded));

}  // namespace rankcheck::distributed
