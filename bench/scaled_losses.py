"""CLIP with its loss or its gradient a little too large, for smallest_errors.py."""

import functools

import torch
import torch.distributed as dist
import torch.distributed.nn
from torch.nn.functional import cross_entropy

import rankcheck

ERRORS = [float(f"{digit}e{power}") for power in range(-15, -1) for digit in (1, 2, 5)]


def clip(image: torch.Tensor, text: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    labels = torch.arange(len(image)) + dist.get_rank() * len(image)
    images, texts = (torch.cat(dist.nn.all_gather(each)) for each in (image, text))
    by_image = cross_entropy(scale * image @ texts.T, labels)
    return (by_image + cross_entropy(scale * text @ images.T, labels)) / 2


def too_large(
    what: str, error: float, image: torch.Tensor, text: torch.Tensor, scale: torch.Tensor
) -> torch.Tensor:
    loss = clip(image, text, scale)
    if what == "loss":
        return loss + loss.detach() * error
    return loss + (loss - loss.detach()) * error


for what in ("loss", "gradient"):
    for error in ERRORS:
        faulty = functools.partial(too_large, what, error)
        rankcheck.subject("clip", name=f"{what}_{error:g}")(faulty)
