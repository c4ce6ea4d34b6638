"""Notices code that computes in NumPy, whose dtypes no tap can see."""

from __future__ import annotations

import sys
from types import FrameType, ModuleType

from rankcheck._libraries import is_foundation, package_of


def _is_numpys(value: object) -> bool:
    owner = value.__name__ if isinstance(value, ModuleType) else type(value).__module__
    if isinstance(value, type):
        owner = value.__module__
    return package_of(owner) == "numpy"


class NumpyWatch:
    def __init__(self) -> None:
        self._is_watching = False
        self._is_used = False

    def start(self) -> None:
        self._is_watching = True
        sys.setprofile(self._on_event)

    def stop(self) -> bool:
        """Whether a function has run that names NumPy."""
        if self._is_watching:
            sys.setprofile(None)
        self._is_watching = False
        return self._is_used

    def _on_event(self, frame: FrameType, event: str, _argument: object) -> None:
        if event == "call" and not is_foundation(frame.f_globals.get("__name__")):
            names = frame.f_code.co_names
            named = map(frame.f_globals.get, names)
            self._is_used |= "numpy" in names or any(map(_is_numpys, named))
