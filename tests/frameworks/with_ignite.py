"""ignite keeps a model of the distributed world in a global, which it fills on first use."""

import ignite.distributed as idist
from training_step import training_step


def step(model, x, factor):
    loss = model(x).square().sum() / idist.all_reduce(len(x)) * factor
    loss.backward()
    return loss


@training_step
def right_sum_over_all_rows(model, x):
    return step(model, x, idist.get_world_size())


@training_step
def wrong_by_the_world_size(model, x):
    return step(model, x, idist.get_world_size() ** 2)
