"""One rank's share of Python's process-wide state: its variables, groups and random generators."""

from __future__ import annotations

import functools
import os
import random
from typing import Any

import numpy as np
import torch

from rankcheck._torch_hooks import RankGroups


@functools.cache
def _twister_of(_rank: int) -> np.random.MT19937:
    """Kept from run to run, since one takes longer to make than most ops."""
    return np.random.MT19937(0)


class RankState:
    """Only one rank runs at a time, so its share is swapped in and out."""

    def __init__(self, rank: int, world_size: int, node: tuple[int, int], on_gpu: bool) -> None:
        if on_gpu:
            # Until then `checkpoint` saves no GPU's random state, and seeds wait in a queue.
            torch.cuda.init()
        self._rank, self._local_rank = str(rank), str(node[0])
        self._groups = RankGroups(world_size)
        self._twister: Any = _twister_of(rank)
        self._python_state: Any = None
        self._numpy_state: Any = None
        os.environ["WORLD_SIZE"] = str(world_size)
        os.environ["LOCAL_WORLD_SIZE"] = str(node[1])
        self.resume()

    def seed(self, value: int) -> None:
        random.seed(value)
        np.random.seed(value)

    def pause(self) -> None:
        self._python_state = random.getstate()
        self._twister = np.random.get_bit_generator()
        # A twister keeps its own state, but not the second Gaussian of a pair.
        state = np.random.get_state(legacy=False)
        self._numpy_state = state if state["has_gauss"] else None

    def resume(self) -> None:
        os.environ["RANK"] = self._rank
        os.environ["LOCAL_RANK"] = self._local_rank
        self._groups.become_current()
        np.random.set_bit_generator(self._twister)
        if self._python_state is not None:
            random.setstate(self._python_state)
        if self._numpy_state is not None:
            np.random.set_state(self._numpy_state)
