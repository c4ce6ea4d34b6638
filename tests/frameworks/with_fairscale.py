"""fairscale's model-parallel mappings, whose groups are globals."""

import torch.distributed as dist
from fairscale.nn import model_parallel
from fairscale.nn.model_parallel import initialize, mappings
from training_step import training_step


def step(model, x, after_sum):
    if not initialize.model_parallel_is_initialized():
        model_parallel.initialize_model_parallel(dist.get_world_size())
    total = mappings.reduce_from_model_parallel_region(model(x).mean(0))
    loss = (after_sum(total) / initialize.get_model_parallel_world_size()).square().sum()
    loss.backward()
    return loss


@training_step
def right_sum_in_both_passes(model, x):
    return step(model, x, mappings.copy_to_model_parallel_region)


@training_step
def wrong_sum_in_forward_alone(model, x):
    return step(model, x, lambda total: total)
