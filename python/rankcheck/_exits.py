"""Keeps a target's import from ending the command, whose exit status would pass for a verdict."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import posix
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

_MISUSE = 4
_STDERR = 2
_WAYS_OUT = ("_exit", "execv", "execve")  # The other exec functions call these.
_exit = os._exit


class ProcessEnded(BaseException):
    """Raised in place of a call that would end or replace the process."""


class _Guard:
    """Between close and open, the ways out raise. In a forked child they never do."""

    def __init__(self) -> None:
        self.attempt: ProcessEnded | None = None
        self._closed_in: int | None = None
        self._replaced: list[tuple[object, str, object]] = []

    def close(self) -> None:
        self._closed_in = os.getpid()
        for module in (os, posix):
            for name in _WAYS_OUT:
                self._replaced.append((module, name, getattr(module, name)))
                setattr(module, name, self._guarded(name, getattr(module, name)))

    def open(self) -> None:
        self._closed_in = None
        while self._replaced:
            setattr(*self._replaced.pop())

    def _guarded(self, name: str, leave: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: object, **keywords: object) -> Any:
            if os.getpid() != self._closed_in:
                return leave(*arguments, **keywords)
            self.attempt = ProcessEnded(f"os.{name} would end rankcheck itself")
            raise self.attempt

        return guarded


_guard = _Guard()


@contextlib.contextmanager
def staying_alive(target: str) -> Iterator[None]:
    """The body ends by returning or raising, and only in the process that began it."""
    process = os.getpid()
    # Exit handlers run last to first, so these two guard those that the body registers.
    atexit.register(_guard.open)
    _guard.attempt = None
    _guard.close()
    try:
        with _native_exit_as_misuse(target):
            yield
    except BaseException as error:
        if os.getpid() != process:
            _end_child(error)
        raise
    finally:
        _guard.open()
        atexit.register(_guard.close)
    if os.getpid() != process:
        _end_child(SystemExit())
    if _guard.attempt is not None:  # The body caught it, or it was raised in another thread.
        raise _guard.attempt


def _end_child(error: BaseException) -> NoReturn:
    """As the interpreter would end a script. The child must not go on as a second rankcheck."""
    status = (error.code or 0) if isinstance(error, SystemExit) else None
    if not isinstance(status, int):
        traceback.print_exception(error)
    sys.stderr.flush()
    _exit(status if isinstance(status, int) else 1)


@contextlib.contextmanager
def _native_exit_as_misuse(target: str) -> Iterator[None]:
    """C's exit(), as an extension may call it, cannot be undone; but its status can be replaced."""
    is_armed = True

    def refuse(_argument: object) -> None:
        if is_armed:
            message = f"rankcheck: cannot import {target}: it ends the process with exit()\n"
            os.write(_STDERR, os.fsencode(message))
            _exit(_MISUSE)

    def disarm() -> None:
        """A handler cannot outlive the interpreter, and is removed only by being run."""
        nonlocal is_armed
        is_armed = False
        library["__cxa_finalize"](handler)

    library = ctypes.CDLL(None)
    handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(refuse)
    library["__cxa_atexit"](handler, None, handler)
    os.register_at_fork(after_in_child=lambda: disarm() if is_armed else None)
    try:
        yield
    finally:
        disarm()
