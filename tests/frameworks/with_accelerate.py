"""accelerate keeps the rank and the number of processes in class attributes."""

import torch
from accelerate import Accelerator
from training_step import training_step


def step(model, x, factor):
    accelerator = Accelerator()
    rows = accelerator.reduce(torch.tensor(len(x)), "sum")
    loss = model(x).square().sum() / rows * factor(accelerator)
    accelerator.backward(loss)
    return loss


@training_step
def right_sum_over_all_rows(model, x):
    return step(model, x, lambda accelerator: accelerator.num_processes)


@training_step
def wrong_without_the_number_of_processes(model, x):
    return step(model, x, lambda _: 1)


@training_step
def wrong_gather_without_gradient(model, x):
    accelerator = Accelerator()
    own = model(x)
    pieces = list(accelerator.gather(own.detach()).chunk(accelerator.num_processes))
    pieces[accelerator.process_index] = own
    loss = torch.cat(pieces).logsumexp(0).sum()
    accelerator.backward(loss)
    return loss
