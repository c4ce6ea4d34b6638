"""A user's script. As in a notebook, no other process can import what it defines."""

import abc
import dataclasses
import enum
import functools
from typing import NamedTuple

import machine
import pytest
import torch
import torch.distributed as dist
from machine import X, check, holds

import rankcheck

torch.set_default_dtype(torch.float64)
_size = None


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2

    def other(self):
        return Side(3 - self.value)


class Pair(NamedTuple):
    first: int
    second: int = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    side: Side = Side.LEFT
    pairs: list[Pair] = dataclasses.field(default_factory=lambda: [Pair(1)])


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        parts = [torch.empty_like(x) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, x)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx, gradient):
        gradient = gradient.contiguous().clone()
        if REDUCES:
            dist.all_reduce(gradient)
        return gradient.chunk(dist.get_world_size())[dist.get_rank()]


class Base(torch.nn.Module, abc.ABC):
    @property
    @abc.abstractmethod
    def scale(self): ...


@rankcheck.subject(inputs=X, strided=False)
class Loss(Base):
    def __init__(self):
        super().__init__()
        self.settings = dataclasses.replace(SETTINGS, side=Side.RIGHT)

    @property
    def scale(self):
        return fibonacci(self.settings.pairs[0].second) * self.settings.side.other().value

    def forward(self, x):
        return Gather.apply(x).logsumexp(0).sum() * self.scale * float(TEACHER.bias.detach())


@functools.cache
def fibonacci(n):
    return 1 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def size():
    global _size
    _size = _size or (dist.get_world_size() if dist.is_initialized() else -1)
    return _size


@rankcheck.subject(inputs=X)
def plain(x):
    return machine.gather(x).logsumexp(0).sum() if dist.get_world_size() == 1 else x.sum()


machine.train()
settings = (each for each in "It cannot be pickled, and the subject only has a member of its name.")
SETTINGS, TEACHER, REDUCES = Settings(), torch.nn.Linear(1, 1), True
assert (result := check(Loss)), str(result)
REDUCES = False
assert check(Loss).findings[0].property == "gradient"

assert size() == -1
holds(lambda: size() > 0)
assert "def plain(x)" in check(plain).findings[0].script_file.read_text()


@rankcheck.subject(inputs=X)
def as_on_the_command_line(x):
    assert torch.get_default_dtype() is torch.float64
    return x.mean()


assert (result := check(as_on_the_command_line)), str(result)

compiled = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")
holds(lambda: compiled(torch.ones(())) == 2)

import trained_at_import  # noqa: E402

holds(lambda: trained_at_import.gradient() == 1)

torch.library.define("mine::twice", "(Tensor x) -> Tensor")
if machine.HAS_GPU:
    with pytest.raises(rankcheck.UsageError, match="mine::twice"):
        holds(lambda: torch.ops.mine.twice)
