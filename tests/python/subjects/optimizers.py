"""Steps with each of PyTorch's usual optimizers, right and wrong. `ci/nightly steps` soaks them."""

import torch
from torch import nn

from rankcheck import module, rows, subject

OPTIMIZERS = {
    "SGD": lambda weights: torch.optim.SGD(weights, lr=0.05, momentum=0.9),
    "AdamW": lambda weights: torch.optim.AdamW(weights, lr=0.02),
    "Adafactor": lambda weights: torch.optim.Adafactor(weights, lr=0.02),
    "Muon": lambda weights: torch.optim.Muon(weights, lr=0.02),
}


def two_layers():
    return nn.Sequential(nn.Linear(3, 4, bias=False), nn.Tanh(), nn.Linear(4, 2, bias=False))


STEP = {
    "inputs": {"model": module(two_layers), "x": rows(3, grad=False)},
    "backward": True,
    "steps": 20,
    "dtypes": ["float32"],
    "variants": {"optimizer": list(OPTIMIZERS), "autocast": [False, True]},
}


@subject(**STEP, name="right")
class Step:
    def __init__(self, model, optimizer, autocast):
        self.optimizer, self.autocast = OPTIMIZERS[optimizer](model.parameters()), autocast

    def backward(self, model, loss):
        loss.backward()

    def __call__(self, model, x):
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocast):
            loss = (model(x).float() - x[:, :2].sin()).square().mean()
        self.backward(model, loss)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss


@subject(**STEP, name="wrong")
class SummedStep(Step):
    """Its gradient is the ranks' sum, which all but SGD would hide."""

    def backward(self, model, loss):
        (loss * torch.distributed.get_world_size()).backward()
