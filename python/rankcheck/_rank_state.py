"""One rank's share of Python's process-wide state: its variables, groups and random generators."""

from __future__ import annotations

import os

import torch

from rankcheck._random_state import NumpyRandomState, PythonRandomState
from rankcheck._torch_hooks import RankGroups


class RankState:
    """Only one rank runs at a time, so its share is swapped in and out."""

    def __init__(self, rank: int, world_size: int, node: tuple[int, int], on_gpu: bool) -> None:
        if on_gpu:
            # Until then `checkpoint` saves no GPU's random state, and seeds wait in a queue.
            torch.cuda.init()
        self._rank, self._local_rank = b"%d" % rank, b"%d" % node[0]
        self._groups = RankGroups(world_size)
        self._python = PythonRandomState()
        self._numpy = NumpyRandomState(rank)
        os.environb[b"WORLD_SIZE"] = b"%d" % world_size
        os.environb[b"LOCAL_WORLD_SIZE"] = b"%d" % node[1]
        self.resume()

    def seed(self, value: int) -> None:
        self._python.seed(value)
        self._numpy.seed(value)

    def pause(self) -> None:
        self._python.save()
        self._numpy.save()

    def resume(self) -> None:
        os.environb[b"RANK"] = self._rank
        os.environb[b"LOCAL_RANK"] = self._local_rank
        self._groups.become_current()
        self._python.restore()
        self._numpy.restore()
