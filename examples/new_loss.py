"""A new loss, first with a typical fault and then mended.

It has no reference: each subject is held to itself on one rank.
"""

import torch
import torch.distributed as dist
import torch.distributed.nn

import rankcheck

VIEWS = {"a": rankcheck.rows("d"), "b": rankcheck.rows("d")}


def redundancy_loss(a, b, sum_over_ranks):
    """Pushes the cross-correlation of two views, over the whole batch, towards the identity."""
    correlation = sum_over_ranks(a.T @ b / len(a)) / dist.get_world_size()
    identity = torch.eye(len(correlation), dtype=a.dtype, device=a.device)
    return (correlation - identity).square().mean()


@rankcheck.subject(inputs=VIEWS)
def first_try(a, b):
    """Autograd does not see all_reduce, so the gradients are W times too small."""

    def sum_in_place(tensor):
        dist.all_reduce(tensor)
        return tensor

    return redundancy_loss(a, b, sum_in_place)


@rankcheck.subject(inputs=VIEWS)
def mended(a, b):
    return redundancy_loss(a, b, torch.distributed.nn.all_reduce)
