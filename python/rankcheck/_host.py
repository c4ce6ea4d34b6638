"""Gives each simulated rank its own share of Python's process-wide state."""

from __future__ import annotations

import faulthandler
import gc
import io
import os
import signal
import sys

import torch

from rankcheck import _torch_hooks
from rankcheck._random_state import RandomState

_STDERR = 2


def prepare_process(backend: str) -> None:
    """Called once in each worker and in each real rank."""
    # The collector would otherwise walk, and so copy, every page of the parent's imports.
    gc.freeze()
    gc.enable()
    torch.set_num_threads(1)
    faulthandler.enable(_STDERR, all_threads=False)
    faulthandler.register(signal.SIGUSR1, _STDERR, all_threads=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _torch_hooks.install(backend)


class Host:
    """One rank of one run. Only one rank runs at a time, so its state is swapped in and out."""

    def __init__(self, rank: int, world_size: int) -> None:
        self._rank = rank
        self._groups = _torch_hooks.RankGroups(world_size)
        self._random = RandomState()
        os.environ["WORLD_SIZE"] = os.environ["LOCAL_WORLD_SIZE"] = str(world_size)
        self._become_current()

    def _become_current(self) -> None:
        os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(self._rank)
        self._groups.become_current()

    def seed(self, value: int) -> None:
        self._random.seed(value)

    def suspend(self) -> None:
        self._random.save()

    def resume(self) -> None:
        self._become_current()
        self._random.restore()
