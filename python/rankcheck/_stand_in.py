"""Lets the CPU stand in for the GPU, for code that names one. See docs/stand-in.md.

The modules named `_stand_in_*` are its parts. None of them needs the engine.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator

from rankcheck import (
    _stand_in_amp,
    _stand_in_cuda,
    _stand_in_distributed,
    _stand_in_errors,
    _stand_in_libraries,
    _stand_in_ops,
    _stand_in_patch,
    _stand_in_run,
    _stand_in_streams,
    _stand_in_types,
)
from rankcheck._stand_in_errors import cannot_run_here
from rankcheck._stand_in_host import is_on_host
from rankcheck._stand_in_run import Run, Use

__all__ = [
    "Use",
    "cannot_run_here",
    "enter",
    "importing",
    "install",
    "is_on_host",
    "leave",
    "script_preamble",
]

_notes_of_imports: list[str] = []


@functools.cache
def install() -> None:
    """Patches PyTorch, once. Outside a run, each patch does what PyTorch did."""
    _stand_in_amp.install()
    _stand_in_cuda.install()
    _stand_in_distributed.install()
    _stand_in_errors.install()
    _stand_in_ops.install()
    _stand_in_streams.install()
    _stand_in_types.install()


def enter(active: bool) -> None:
    """Starts a run on this thread. Only an active one looks at each op, and can stand in."""
    _stand_in_libraries.choose_cpu()
    _start(Run(active, Use(notes=list(_notes_of_imports))))


def leave() -> Use:
    """Ends this thread's run."""
    return _stand_in_run.end().use


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Stands in for a target's module-level code. Every later run has the notes of that."""
    _start(Run(True, Use(notes=list(_notes_of_imports)), is_import=True))
    try:
        yield
    finally:
        _notes_of_imports[:] = leave().notes


def script_preamble() -> str:
    """Lines that stand in for the rest of a script, and in the processes that it forks."""
    folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return (
        "# This code asks for a GPU. rankcheck lets the CPU stand in for it, as in the check.\n"
        "import sys\n"
        "\n"
        f"sys.path.append({folder!a})\n"
        "from rankcheck import _stand_in\n"
        "\n"
        "_stand_in.enter(active=True)\n"
    )


def _start(run: Run) -> None:
    install()
    _stand_in_run.begin(run)
    if run.active:
        run.cleanup.enter_context(_stand_in_patch.swapped())
        run.cleanup.enter_context(_stand_in_ops.watching())
