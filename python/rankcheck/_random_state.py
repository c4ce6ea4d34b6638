"""Python's and NumPy's global random generators.

They are process-wide state like any other. Ranks that are threads leave them alone, and code that
is seen to move them gets a process for each rank, where they are seeded.
"""

from __future__ import annotations

import copy
import os
import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np

_seeded_at: object = None


def position() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state(legacy=False))


def seed(value: int) -> None:
    """For a process that serves one rank."""
    global _seeded_at
    random.seed(value)
    np.random.seed(value)
    # Before NumPy 2.5, that keeps the spare Gaussian of any generator but the twister.
    np.random.set_state({**np.random.get_state(legacy=False), "has_gauss": 0})
    _seeded_at = position()


def has_drawn_since_seed() -> bool:
    return _seeded_at is not None and position() != _seeded_at


def _draws(of_python: Any, of_numpy: Any) -> tuple[float, ...]:
    """A Gaussian may come from a cache, and leave the stream where it was."""
    return of_python.random(), of_python.gauss(0, 1), of_numpy.random(), of_numpy.standard_normal()


def watch() -> Callable[[], bool]:
    """Returns a test of whether ranks that share the generators have moved them since.

    It draws from them and from copies, which is far cheaper than to read their state.
    """
    process = os.getpid()
    copies = [copy.deepcopy(vars(each)["uniform"].__self__) for each in (random, np.random)]
    # A fork serves one rank, and Python seeds its generator anew.
    return lambda: (
        os.getpid() == process
        and _seeded_at is None
        and _draws(random, np.random) != _draws(*copies)
    )
