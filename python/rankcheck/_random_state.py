"""One rank's share of Python's and NumPy's global random generators."""

import _random
import ctypes
import random
from typing import Any

import numpy as np

# The generators' own memory, which is only ever read. It tells cheaply that nothing was drawn.
_HEADER = object.__basicsize__
_TWISTER = np.random.get_bit_generator()
_MEMORY = [
    (ctypes.c_char * size).from_address(address)
    for address, size in (
        (id(vars(random)["_inst"]) + _HEADER, _random.Random.__basicsize__ - _HEADER),
        (_TWISTER.ctypes.state_address, 625 * 4 if isinstance(_TWISTER, np.random.MT19937) else 0),
    )
]


class RandomState:
    """Saving and restoring costs more than most ops, so unused generators are just seeded anew."""

    def __init__(self) -> None:
        self._seed = 0
        self._as_seeded: list[bytes] = []
        self._saved: tuple[Any, Any] | None = None

    def seed(self, value: int) -> None:
        random.seed(value)
        np.random.seed(value)
        self._seed, self._as_seeded = value, [each.raw for each in _MEMORY]

    def save(self) -> None:
        is_unused = [each.raw for each in _MEMORY] == self._as_seeded
        self._saved = None if is_unused else (random.getstate(), np.random.get_state())

    def restore(self) -> None:
        if self._saved is None:
            self.seed(self._seed)
        else:
            random.setstate(self._saved[0])
            np.random.set_state(self._saved[1])
