"""Whose code is calling the stand-in: the user's, a library's, or PyTorch's own."""

from __future__ import annotations

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType

import torch

# Any other owner is the name of an installed library.
USER = "<user>"
SYSTEM = "<system>"  # Python, PyTorch and rankcheck.

_PACKAGE = os.path.dirname(__file__) + os.sep
_STAND_IN = _PACKAGE + "_stand_in"
_TORCH = os.path.dirname(torch.__file__) + os.sep
_PYTHON = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(\w+)")


@functools.cache
def _owner_of_file(file: str) -> str:
    if file.startswith((_PACKAGE, _TORCH)):
        return SYSTEM
    if library := _INSTALLED.match(file):
        return library[1]
    return SYSTEM if file.startswith(_PYTHON) else USER


def owner_of(frame: FrameType) -> str:
    return _owner_of_file(frame.f_code.co_filename)


def caller() -> FrameType:
    """The innermost frame outside the stand-in."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_STAND_IN) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def is_system_calling() -> bool:
    return owner_of(caller()) == SYSTEM


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def owners_on_stack() -> set[str]:
    """Those who may see what the innermost call returns. An import returns nothing."""
    owners = set()
    for frame in _stack():
        owners.add(owner_of(frame))
        if frame.f_code.co_name == "<module>":
            break
    return owners - {SYSTEM}


def is_importing_library(outermost_is_target: bool) -> bool:
    """A target may be installed too, and is then no library."""
    imported = [
        owner_of(frame)
        for frame in _stack()
        if frame.f_code.co_name == "<module>"
        and frame.f_back is not None
        and frame.f_back.f_code.co_filename.startswith("<frozen importlib")
    ]
    if not imported or imported[0] == USER:
        return False
    return not (outermost_is_target and imported[0] == imported[-1] != SYSTEM)
