"""Readies an interpreter to run subjects."""

from __future__ import annotations

import faulthandler
import gc
import io
import signal
import sys

import torch

from rankcheck import _torch_hooks

_STDERR = 2


def prepare_process(backend: str) -> None:
    """Called once in each worker and in each real rank."""
    # The collector would otherwise walk, and so copy, every page of the parent's imports.
    gc.freeze()
    gc.enable()
    torch.set_num_threads(1)
    faulthandler.enable(_STDERR, all_threads=False)
    faulthandler.register(signal.SIGUSR1, _STDERR, all_threads=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _torch_hooks.install(backend)
