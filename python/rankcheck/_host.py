"""Gives each simulated rank its own share of Python's process-wide state."""

from __future__ import annotations

import faulthandler
import gc
import inspect
import io
import os
import random
import signal
import sys
import zlib
from types import FrameType
from typing import Any

import torch

from rankcheck import _torch_hooks
from rankcheck._errors import PACKAGE_FOLDER
from rankcheck._places import Place, expression_of

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_DDP_FILE = os.path.join(_TORCH_FOLDER, "nn", "parallel", "distributed.py")
_STDERR = 2


def prepare_process(backend: str) -> None:
    """Called once in each worker and in each real rank."""
    # The collector would otherwise walk, and so copy, every page of the parent's imports.
    gc.freeze()
    torch.set_num_threads(1)
    faulthandler.enable(_STDERR, all_threads=False)
    faulthandler.register(signal.SIGUSR1, _STDERR, all_threads=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _torch_hooks.install(backend)


class Host:
    """One rank of one run. Only one rank runs at a time, so its state is swapped in and out."""

    def __init__(self, rank: int, world_size: int) -> None:
        self._rank = rank
        self._groups = _torch_hooks.RankGroups(world_size)
        self._numpy: Any = sys.modules.get("numpy.random")
        self._random_states: tuple[Any, Any] = (None, None)
        os.environ["WORLD_SIZE"] = os.environ["LOCAL_WORLD_SIZE"] = str(world_size)
        self._become_current()

    def _become_current(self) -> None:
        os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(self._rank)
        self._groups.become_current()

    def seed(self, value: int) -> None:
        random.seed(value)
        if self._numpy:
            self._numpy.seed(value)

    def suspend(self) -> None:
        self._random_states = (random.getstate(), self._numpy and self._numpy.get_state())

    def resume(self) -> None:
        self._become_current()
        random.setstate(self._random_states[0])
        if self._numpy:
            self._numpy.set_state(self._random_states[1])

    def location(self) -> str:
        """The innermost line outside PyTorch, and the subject's own line that led to it."""
        places = []
        frame = inspect.currentframe()
        while frame is not None and frame.f_code.co_name != "<module>":
            path = frame.f_code.co_filename
            if not path.startswith((_TORCH_FOLDER, PACKAGE_FOLDER)) and not path.endswith(
                "contextlib.py"
            ):
                places.append(f"{os.path.basename(path)}:{frame.f_lineno}")
            frame = frame.f_back
        if len(places) > 1:
            return f"at {places[0]} (from {places[-1]})"
        return f"at {places[0]}" if places else ""

    def code_point(self) -> int:
        frame = _subjects_frame()
        if frame is None:
            return 0
        code = frame.f_code
        return zlib.crc32(os.fsencode(code.co_filename)) << 32 | (
            (code.co_firstlineno << 16 ^ frame.f_lasti) & 0xFFFFFFFF
        )

    def code_place(self) -> Place:
        return expression_of(_subjects_frame())


def _subjects_frame() -> FrameType | None:
    """The innermost frame outside PyTorch, unless autograd, DDP or rankcheck made the op."""
    frame = sys._getframe(1).f_back
    while frame is not None:
        code = frame.f_code
        path = code.co_filename
        if path.startswith(PACKAGE_FOLDER) or path == _DDP_FILE:
            return None
        if code.co_name == "_engine_run_backward":
            return None
        if not path.startswith(_TORCH_FOLDER) and not path.endswith("contextlib.py"):
            return frame
        frame = frame.f_back
    return None
