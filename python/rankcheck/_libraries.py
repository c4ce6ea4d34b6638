"""Tells apart the user's modules, installed libraries, and the foundation under both."""

from __future__ import annotations

import inspect
import os
import sys

from rankcheck._scopes import is_installed

STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def _place_of(package: str) -> str | None:
    """None for one with no file."""
    # Not through getattr, which makes a lazy module import itself.
    module = sys.modules.get(package)
    file = inspect.getattr_static(module, "__file__", None)
    return file or next(iter(inspect.getattr_static(module, "__path__", ())), None)


def is_foundation(module_name: object) -> bool:
    """Python's own, PyTorch, NumPy or rankcheck. What these keep is dealt with elsewhere."""
    package = package_of(module_name)
    if package in ("torch", "numpy", "rankcheck"):
        return True
    if package not in sys.stdlib_module_names:
        return False
    place = _place_of(package)
    return place is None or place.startswith(STANDARD_FOLDER)


def is_library(module_name: object) -> bool:
    """The foundation is one too, as is a module that some extension has made without a file."""
    place = _place_of(package_of(module_name))
    return place is None or is_installed(place) or is_foundation(module_name)
