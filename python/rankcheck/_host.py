"""Gives each simulated rank its own share of Python's process-wide state."""

from __future__ import annotations

import faulthandler
import functools
import gc
import io
import os
import signal
import sys
import zlib
from types import FrameType

import torch

from rankcheck import _torch_hooks
from rankcheck._errors import PACKAGE_FOLDER
from rankcheck._places import Place, expression_of
from rankcheck._random_state import RandomState

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_DDP_FILE = os.path.join(_TORCH_FOLDER, "nn", "parallel", "distributed.py")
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


class Host:
    """One rank of one run. Only one rank runs at a time, so its state is swapped in and out."""

    def __init__(self, rank: int, world_size: int) -> None:
        self._rank = rank
        self._groups = _torch_hooks.RankGroups(world_size)
        self._random = RandomState()
        os.environ["WORLD_SIZE"] = os.environ["LOCAL_WORLD_SIZE"] = str(world_size)
        self._become_current()

    def _become_current(self) -> None:
        os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(self._rank)
        self._groups.become_current()

    def seed(self, value: int) -> None:
        self._random.seed(value)

    def suspend(self) -> None:
        self._random.save()

    def resume(self) -> None:
        self._become_current()
        self._random.restore()

    def location(self) -> str:
        """The innermost line outside PyTorch, and the subject's own line that led to it."""
        places = []
        frame: FrameType | None = sys._getframe()
        while frame is not None and (code := frame.f_code).co_name != "<module>":
            if name := _name_if_users(code.co_filename):
                places.append(f"{name}:{frame.f_lineno}")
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


@functools.cache
def _name_if_users(path: str) -> str:
    is_users = not path.startswith((_TORCH_FOLDER, PACKAGE_FOLDER))
    return os.path.basename(path) if is_users and not path.endswith("contextlib.py") else ""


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
        if _name_if_users(path):
            return frame
        frame = frame.f_back
    return None
