"""Python's and NumPy's global random generators, as python/native/random_state.cpp needs them."""

import _random
import random
from typing import Any

import numpy as np

_TWISTER = np.random.get_bit_generator()


def memory() -> list[tuple[int, int]]:
    """The address and size of each Mersenne twister: 624 words, with its position at one end."""
    header = object.__basicsize__
    blocks = [(id(vars(random)["_inst"]) + header, _random.Random.__basicsize__ - header)]
    if isinstance(_TWISTER, np.random.MT19937):
        blocks.append((_TWISTER.ctypes.state_address, 625 * 4))
    return blocks


def is_all_in_memory() -> bool:
    """False if a program has given NumPy another generator."""
    return np.random.get_bit_generator() is _TWISTER and isinstance(_TWISTER, np.random.MT19937)


def seed(value: int) -> None:
    """Also drops the spare Gaussians, which lie outside the twisters."""
    random.seed(value)
    np.random.seed(value)


def save() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


def restore(saved: tuple[Any, Any]) -> None:
    random.setstate(saved[0])
    np.random.set_state(saved[1])
