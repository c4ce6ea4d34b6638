"""What the callers in this folder share. With IMITATE_A_GPU, their forks cannot run backward."""

import os

import torch
import torch.distributed as dist
import torch.distributed.nn
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import rankcheck

HAS_GPU = "IMITATE_A_GPU" in os.environ
X = {"x": rankcheck.rows("d")}


def train():
    """Any device makes autograd start its threads, and refuse forks from then on."""
    if HAS_GPU and not hasattr(torch.Tensor, "is_privateuseone"):
        _setup_privateuseone_for_python_backend()
    torch.ones(600, 600, requires_grad=True).tanh().sum().backward()


def gather(x):
    return torch.cat(dist.nn.all_gather(x))


def check(subject, **flags):
    usual = {"cases": 4, "seed": 1, "jobs": 1, "world_sizes": [2], "dtypes": ["float64"]}
    return rankcheck.check(subject, **usual | flags)


def expecting(is_as_wanted):
    """A subject that passes only if the function returns true on every rank."""

    @rankcheck.subject(inputs=X, name="expecting")
    def loss(x):
        assert is_as_wanted()
        return gather(x).logsumexp(0).sum()

    return loss


def holds(is_as_wanted):
    result = check(expecting(is_as_wanted))
    assert result, str(result)
    return result
