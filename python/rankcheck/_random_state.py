"""One rank's share of Python's and NumPy's global random generators.

Copying a generator's state out takes as long as several ops, and most ranks never draw. So the next
word of its stream is drawn first. If that is still the stream's first, there is nothing to copy. If
not, the word is put back by stepping the twister's position.
"""

from __future__ import annotations

import functools
import random
from typing import Any

import numpy as np


class PythonRandomState:
    def __init__(self) -> None:
        self._state: Any = None
        self._first_word: int | None = None  # Until the rank draws.

    def seed(self, value: int) -> None:
        random.seed(value)
        random.getrandbits(32)  # The first draw refills the twister, which is slow.
        self._state = random.getstate()
        self._first_word = random.getrandbits(32)
        self.restore()

    def save(self) -> None:
        if self._first_word is None:
            self._state = random.getstate()
        elif random.getrandbits(32) != self._first_word:
            version, (*words, position), gaussian = random.getstate()
            self._state, self._first_word = (version, (*words, position - 1), gaussian), None

    def restore(self) -> None:
        if self._state is not None:
            random.setstate(self._state)

    def has_drawn(self) -> bool:
        self.save()
        return self._first_word is None


@functools.cache
def _twister_of(_rank: int) -> np.random.MT19937:
    """Kept from run to run, since one is slow to make."""
    return np.random.MT19937(0)


class NumpyRandomState:
    """Each rank has a twister of its own, but that does not keep the second Gaussian of a pair."""

    def __init__(self, rank: int) -> None:
        self._own: Any = _twister_of(rank)
        self._generator: Any = self._own  # The rank may install another.
        self._state: Any = None
        self._seed = 0
        self._first_word: int | None = None  # Until the rank draws.

    def seed(self, value: int) -> None:
        np.random.seed(value)
        self._seed, self._state, self._first_word = value, None, None
        if np.random.get_bit_generator() is self._own:
            self._first_word = self._own.random_raw()
            np.random.seed(value)

    def save(self) -> None:
        self._generator = np.random.get_bit_generator()
        is_watched = self._first_word is not None and self._generator is self._own
        if is_watched and self._own.random_raw() == self._first_word:
            np.random.seed(self._seed)
            return
        self._state, self._first_word = np.random.get_state(legacy=False), None
        if is_watched:
            self._state["state"]["pos"] -= 1

    def restore(self) -> None:
        np.random.set_bit_generator(self._generator)
        if self._state is not None:
            np.random.set_state(self._state)

    def has_drawn(self) -> bool:
        self.save()
        return self._first_word is None
