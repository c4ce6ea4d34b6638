"""Subjects with one fault each. The corpus beside this file has accepted them."""

import os

import torch
import torch.distributed as dist
import torch.distributed.nn

import rankcheck

NARROW = {"inputs": {"x": rankcheck.rows("d")}, "world_sizes": [1, 2], "dtypes": ["float64"]}


def spread(x):
    return torch.cat(dist.nn.all_gather(x)).logsumexp(0).sum()


def is_faulty():
    return dist.get_world_size() > 1 and not os.path.exists("mended")


@rankcheck.subject(**NARROW)
def raises(x):
    if is_faulty():
        raise ValueError("one rank only")
    return spread(x)


@rankcheck.subject(**NARROW)
def wrong_value(x):
    return spread(x) + is_faulty()


@rankcheck.subject(**NARROW)
def wrong_gradient(x):
    return spread(2 * x - x.detach() if is_faulty() else x)


@rankcheck.subject(**NARROW, skip=["ranks"])
def correct(x):
    return {"spread": spread(x), "ranks": dist.get_world_size()}
