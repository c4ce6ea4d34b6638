"""Calls the engine from a clean process, whatever the calling process did before.

That is a fork, which has the subject exactly as the caller has, and drops the caller's leftovers.
Where forks cannot work, that fork hands the subject over to a fresh interpreter.
"""

from __future__ import annotations

import functools
import gc
import importlib
import os
import sys
import textwrap
from collections.abc import Callable
from dataclasses import replace

from rankcheck import _caller_private, _engine
from rankcheck._caller_child import answer_of
from rankcheck._caller_handover import CannotHandOver, call_afresh
from rankcheck._caller_leftovers import drop_leftovers
from rankcheck._caller_reach import Reach
from rankcheck._declaration import Declared
from rankcheck._errors import UsageError
from rankcheck._results import Result

_WIDTH = 96  # As the console wraps its notes.
_wanted_imports: set[str] = set()  # Those that an earlier check made, in a fork that has ended.


def check_cleanly(subject: Declared, target: bytes, flags: dict[str, bytes]) -> Result:
    for name in _wanted_imports:
        importlib.import_module(name)
    result, imported = answer_of(
        lambda _: (_check_in_fork(subject, target, flags), _caller_private.slow_imports())
    )
    _wanted_imports.update(imported)
    return result


def _check_in_fork(subject: Declared, target: bytes, flags: dict[str, bytes]) -> Result:
    # The collector might free a group or a GPU's tensor, whose threads and context are not here.
    gc.disable()
    # As on the command line: asking whether there is a GPU must not start CUDA.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    # The engine collects what ranks write to these descriptors, which a notebook's streams bypass.
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    _caller_private.leave_modes()
    subject = replace(subject, namespace={})  # All of a module's globals, of which it uses few.
    notes = drop_leftovers(Reach(subject))
    call = functools.partial(_call_engine, subject, target, flags)
    if not _caller_private.forks_can_run_backward():
        cause = "has run backward() on a machine with a GPU, after which autograd refuses forks"
        return _with_notes(_check_afresh(call, cause), notes)
    if not _caller_private.has_lost_cuda():
        return _with_notes(call(), notes)
    try:
        result = _check_afresh(call, "has started CUDA, which its forks cannot use")
    except _NoCleanProcess:
        result = call()  # The subject may have no need of CUDA.
        if not result and ("CUDA" in result.text or "GPU" in result.text):
            raise
    return _with_notes(result, notes)


class _NoCleanProcess(UsageError):
    pass


def _check_afresh(call: Callable[[], Result], cause: str) -> Result:
    try:
        result = call_afresh(call)
    except CannotHandOver as error:
        raise _NoCleanProcess(
            f"this process {cause}. A fresh process cannot have the subject, since {error}. "
            "Make that inside the subject, or check it earlier, or use the command"
        ) from None
    note = f"it ran in a fresh process, with its libraries imported anew, since this one {cause}"
    return _with_notes(result, [note])


def _call_engine(subject: Declared, target: bytes, flags: dict[str, bytes]) -> Result:
    result: Result | None = _engine.load().check(subject, target, flags)
    if result is None:
        raise KeyboardInterrupt
    return result


def _with_notes(result: Result, notes: list[str]) -> Result:
    lines = (textwrap.indent(textwrap.fill(f"Note: {each}.", _WIDTH), "  ") for each in notes)
    text = result.text + "".join(f"{each}\n" for each in lines)
    return replace(result, notes=(*result.notes, *notes), text=text)
