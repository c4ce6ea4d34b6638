"""Python's and NumPy's global random generators.

They are process-wide state like any other. Ranks that are threads leave them alone, and code that
is seen to move them gets a process for each rank, where they are seeded.
"""

from __future__ import annotations

import os
import pickle
import random
from collections.abc import Callable

import numpy as np

_seeded_at: object = None


def position() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state(legacy=False))


def seed(value: int) -> None:
    """For a process that serves one rank."""
    global _seeded_at
    random.seed(value)
    np.random.seed(value)
    _seeded_at = position()


def has_drawn_since_seed() -> bool:
    return _seeded_at is not None and position() != _seeded_at


def watch() -> Callable[[], bool]:
    """Returns a test of whether ranks that share the generators have moved them since."""
    process, start = os.getpid(), position()
    # A fork serves one rank, and Python seeds its generator anew.
    return lambda: os.getpid() == process and _seeded_at is None and position() != start
