"""Readies an interpreter to run subjects."""

from __future__ import annotations

import faulthandler
import functools
import gc
import io
import signal
import sys

import torch

from rankcheck import (
    _debugger,
    _environment,
    _stand_in,
    _torch_calls,
    _torch_hooks,
    _torch_optimizers,
)

_STDERR = 2


@functools.cache
def prepare_process() -> None:
    """Called in each worker and in each real rank. Their own forks inherit it."""
    # The collector would otherwise walk, and so copy, every page of the parent's imports.
    gc.freeze()
    gc.enable()
    torch.set_num_threads(1)
    faulthandler.enable(_STDERR, all_threads=False)
    faulthandler.register(signal.SIGUSR1, _STDERR, all_threads=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _torch_calls.install()
    _torch_hooks.join_world()
    _torch_optimizers.install()
    _stand_in.install()
    _debugger.install()
    _environment.watch()
    _environment.join_job()
