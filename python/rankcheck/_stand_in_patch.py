"""The two ways in which the stand-in changes PyTorch."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from rankcheck._stand_in_run import Run, served

Function = Callable[..., Any]
Change = Callable[[], contextlib.AbstractContextManager[object]]

_changes: list[Change] = []
_undo = contextlib.ExitStack()
_active_runs = 0


def replace(
    owner: object, name: str, stand_in: Function, when: Callable[[], Run | None] = served
) -> None:
    """Within a run, calls go to `stand_in`, which gets the original before their arguments.

    This is for good, since `from torch.cuda import name` keeps whatever it finds.
    """
    original = getattr(owner, name)

    @functools.wraps(original)
    def either(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or when() is None:
            return original(*args, **kwargs)
        return stand_in(original, *args, **kwargs)

    setattr(owner, name, staticmethod(either) if name == "__new__" else either)
    if isinstance(owner, ModuleType):
        for module in _submodules(owner.__name__):
            if vars(module).get(name) is original:
                setattr(module, name, either)


@functools.cache
def _submodules(package: str) -> list[ModuleType]:
    return [each for name, each in list(sys.modules.items()) if name.startswith(package + ".")]


def bound(function: Function, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
    """A call's arguments by name, however they were passed."""
    return inspect.signature(function).bind(*args, **kwargs)


def while_active(change: Change) -> None:
    """For a change that other code could notice: it holds only while some run is active."""
    _changes.append(change)


def swap(owner: object, name: str, value: object) -> None:
    @contextlib.contextmanager
    def change() -> Iterator[None]:
        original = getattr(owner, name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, original)

    while_active(change)


def until_inactive(change: contextlib.AbstractContextManager[object]) -> None:
    _undo.enter_context(change)


@contextlib.contextmanager
def swapped() -> Iterator[None]:
    """Around an active run. Ranks that are threads share the changes, and end in any order."""
    global _active_runs
    if _active_runs == 0:
        for change in _changes:
            _undo.enter_context(change())
    _active_runs += 1
    try:
        yield
    finally:
        _active_runs -= 1
        if _active_runs == 0:
            _undo.close()
