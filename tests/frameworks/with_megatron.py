"""megatron-core's mappings, which find their groups in the globals of parallel_state."""

import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.tensor_parallel import mappings
from training_step import training_step


def step(model, x, loss_of):
    if not parallel_state.model_parallel_is_initialized():
        parallel_state.initialize_model_parallel(tensor_model_parallel_size=dist.get_world_size())
    loss = loss_of(model(x))
    loss.backward()
    return loss


def contrast(own, sums_gradients):
    everyones = mappings.gather_from_sequence_parallel_region(own, sums_gradients)
    return (own @ everyones.T).logsumexp(1).mean()


@training_step
def right_gather_that_sums_gradients(model, x):
    return step(model, x, lambda own: contrast(own, sums_gradients=True))


@training_step
def wrong_gather_that_splits_gradients(model, x):
    return step(model, x, lambda own: contrast(own, sums_gradients=False))


def mean_of_ranks(own):
    total = mappings.reduce_from_tensor_model_parallel_region(own.mean(0))
    return total / parallel_state.get_tensor_model_parallel_world_size()


@training_step
def right_sum_in_both_passes(model, x):
    copy = mappings.copy_to_tensor_model_parallel_region
    return step(model, x, lambda own: copy(mean_of_ranks(own)).square().sum())


@training_step
def wrong_sum_in_forward_alone(model, x):
    return step(model, x, lambda own: mean_of_ranks(own).square().sum())
