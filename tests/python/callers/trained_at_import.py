"""A fresh process that imported this would be no better than the caller."""

import machine
import torch

machine.train()
WEIGHT = torch.ones((), requires_grad=True)
WEIGHT.backward()
GRADIENT = WEIGHT.grad


def gradient():
    return GRADIENT
