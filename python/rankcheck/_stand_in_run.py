"""The run that a thread is in, and what that has asked of the GPU."""

from __future__ import annotations

import contextlib
import threading
from dataclasses import dataclass, field

from rankcheck import _stand_in_callers as callers

NAMES_THE_GPU = "it names the GPU, and the CPU stood in for that"
USES_BATCH_NORM_KERNELS = "SyncBatchNorm's CUDA kernels were replaced by rankcheck's CPU kernels"


class NeedsGpu(RuntimeError):
    """The code asks for something that the CPU cannot stand in for. The message is the reason."""


class WantsStandIn(RuntimeError):
    """The code names the GPU in a run that is not active."""


@dataclass
class Use:
    wanted: bool = False  # The run is worthless, and must be repeated as an active one.
    notes: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Run:
    active: bool
    use: Use
    is_import: bool = False
    device: int | None = None  # What the code has made the current one.
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.starter: Run | None = None


_thread = _Thread()
_open: list[Run] = []


def begin(run: Run) -> None:
    _thread.runs.append(run)
    _open.append(run)


def end() -> Run:
    run = _thread.runs.pop()
    _open.remove(run)
    run.cleanup.close()
    return run


def help_with(run: Run) -> None:
    """Makes this thread a helper of the run that started it."""
    _thread.starter = run


def current() -> Run | None:
    """A thread with no run of its own, such as a pool's, counts towards one that is open."""
    if not _open:
        return None
    if _thread.runs:
        return _thread.runs[-1]
    return _thread.starter if _thread.starter in _open else next(reversed(_open), None)


def served() -> Run | None:
    """The current run, unless a library is being imported.

    A library may try the GPU then, to choose its path, so it has to see the machine as it is.
    """
    run = current()
    return None if run is None or callers.is_importing_library(run.is_import) else run


def name_gpu(note: str = NAMES_THE_GPU) -> None:
    """Records that the code asks for the GPU. Raises if its run cannot stand in."""
    run = current()
    if run is None:
        return
    if not run.active:
        run.use.wanted = True
        raise WantsStandIn("this names the GPU, so the run is repeated with a stand-in for it")
    if note not in run.use.notes:
        run.use.notes.append(note)
