"""What training code does as a matter of course, and a harness on a GPU can get wrong."""

import os

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import rankcheck

# Asked at import, this must not spoil CUDA for the workers that are forked afterwards.
HAS_CUDA = torch.cuda.is_available()

X = {"x": rankcheck.rows("d")}


@rankcheck.subject(inputs=X)
def device_from_local_rank(x: Tensor) -> Tensor:
    device = f"cuda:{os.environ['LOCAL_RANK']}" if HAS_CUDA and x.is_cuda else "cpu"
    return (x + torch.ones((), device=device)).square().mean()


@rankcheck.subject(inputs=X)
def checkpoint_repeats_its_dropout(x: Tensor) -> Tensor:
    with torch.enable_grad():
        ones = torch.ones(64, device=x.device, requires_grad=True)
        kept = checkpoint(functional.dropout, ones, use_reentrant=False)
        (gradient,) = torch.autograd.grad(kept.sum(), ones)
    assert torch.equal(gradient, kept), "the second pass drew another mask"
    return x.square().mean()
