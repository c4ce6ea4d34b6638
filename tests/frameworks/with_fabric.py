"""Lightning Fabric, launched as under torchrun."""

import functools
import os

import torch
import torch.distributed as dist
from lightning.fabric import Fabric
from training_step import training_step


@functools.cache
def launched():
    on_node = int(os.environ["LOCAL_WORLD_SIZE"])
    nodes = dist.get_world_size() // on_node
    fabric = Fabric(accelerator="cpu", strategy="ddp", devices=on_node, num_nodes=nodes)
    fabric.launch()
    return fabric


def step(model, x, sync_grads):
    fabric = launched()
    own = model(x)
    pieces = list(fabric.all_gather(own, sync_grads=sync_grads).reshape(-1, *own.shape))
    pieces[fabric.global_rank] = own
    everyones = torch.cat(pieces)
    loss = (own @ everyones.T).logsumexp(1).mean()
    loss.backward()
    return loss


@training_step
def right_gather_with_gradients(model, x):
    return step(model, x, sync_grads=True)


@training_step
def wrong_gather_without_gradients(model, x):
    return step(model, x, sync_grads=False)
