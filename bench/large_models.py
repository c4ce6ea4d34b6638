"""Models of about layers * d * d parameters, for real_sizes.py."""

import functools

import torch
from torch import nn

from rankcheck import module, rows, subject


def network(layers: int, d: int) -> nn.Module:
    return nn.Sequential(*(part for _ in range(layers) for part in (nn.Linear(d, d), nn.Tanh())))


def regression(x: torch.Tensor, y: torch.Tensor, model: nn.Module) -> torch.Tensor:
    return nn.functional.mse_loss(model(x), y)


for layers in (10, 100):
    for steps in (1, 3):
        inputs = {
            "x": rows("d"),
            "y": rows("d"),
            "model": module(functools.partial(network, layers)),
        }
        subject(inputs=inputs, steps=steps, name=f"layers_{layers}_steps_{steps}")(regression)


for steps in (3, 30):
    # Its parameters grow with d, and not with its square.
    narrow = module(lambda d: nn.Sequential(nn.Linear(d, 16), nn.Tanh(), nn.Linear(16, d)))
    inputs = {"x": rows("d"), "y": rows("d"), "model": narrow}
    subject(inputs=inputs, steps=steps, name=f"narrow_steps_{steps}")(regression)
