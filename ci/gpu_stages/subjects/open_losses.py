"""Losses with labels, parameters and buffers that run on any device, each with a broken twin."""

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional

import rankcheck
from rankcheck import labels, rows

TWINS = {"broken": [False, True]}


@rankcheck.subject(inputs={"x": rows("d"), "y": labels("classes")}, variants=TWINS, uneven=True)
class Classifier(nn.Module):
    """The twin takes a mean of means."""

    def __init__(self, d: int, classes: int, broken: bool) -> None:
        super().__init__()
        self.broken = broken
        self.layers = nn.Sequential(nn.Linear(d, 8), nn.Tanh(), nn.Linear(8, classes))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        total = torch.tensor(len(x), device=x.device)
        dist.all_reduce(total)
        weight = 1 if self.broken else len(x) * dist.get_world_size() / total.item()
        return functional.cross_entropy(self.layers(x), y) * weight


@rankcheck.subject(inputs={"student": rows("k"), "teacher": rows("k", grad=False)}, variants=TWINS)
class CentredDistillation(nn.Module):
    """The twin sums its running centre over the ranks, and never divides."""

    def __init__(self, k: int, world_size: int, broken: bool) -> None:
        super().__init__()
        self.divisor = 1 if broken else world_size
        self.register_buffer("centre", torch.zeros(k))

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        loss = functional.cross_entropy(student, (teacher - self.centre).softmax(-1))
        batch_centre = teacher.mean(0)
        dist.all_reduce(batch_centre)
        self.centre = 0.9 * self.centre + 0.1 * batch_centre / self.divisor
        return loss
