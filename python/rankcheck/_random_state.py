"""One rank's share of Python's and NumPy's global random generators."""

import _random
import ctypes
import functools
import random
from typing import Any

import numpy as np

# The generators' own memory, which holds only numbers. Their public ways to seed, save and restore
# cost more than most ops, and most subjects draw nothing.
_HEADER = object.__basicsize__
_TWISTER = np.random.get_bit_generator()
_PYTHONS, _NUMPYS = (
    (ctypes.c_char * size).from_address(address)
    for address, size in (
        (id(vars(random)["_inst"]) + _HEADER, _random.Random.__basicsize__ - _HEADER),
        (_TWISTER.ctypes.state_address, 625 * 4 if isinstance(_TWISTER, np.random.MT19937) else 0),
    )
)
_last_seeded = (b"", b"")


def _is_unused() -> bool:
    """Whether nothing was drawn since the last seed, so that no spare Gaussian is kept either."""
    is_known = len(_NUMPYS) > 0 and np.random.get_bit_generator() is _TWISTER
    return is_known and _last_seeded == (_PYTHONS.raw, _NUMPYS.raw)


@functools.lru_cache(maxsize=64)
def _memory_after_seed(value: int) -> tuple[bytes, bytes]:
    random.seed(value)
    np.random.seed(value)
    return _PYTHONS.raw, _NUMPYS.raw


def _seed(value: int) -> None:
    global _last_seeded
    if not _is_unused():
        _memory_after_seed.cache_clear()
    _PYTHONS.raw, _NUMPYS.raw = _last_seeded = _memory_after_seed(value)


class RandomState:
    def __init__(self) -> None:
        self._seed = 0
        self._saved: tuple[Any, Any] | None = None

    def seed(self, value: int) -> None:
        _seed(value)
        self._seed, self._saved = value, None

    def save(self) -> None:
        if self._saved is not None or not _is_unused():
            self._saved = random.getstate(), np.random.get_state()

    def restore(self) -> None:
        if self._saved is None:
            _seed(self._seed)
        else:
            random.setstate(self._saved[0])
            np.random.set_state(self._saved[1])
