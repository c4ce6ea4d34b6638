"""What a device argument means, and which GPU a rank believes that it has."""

from __future__ import annotations

import os
import re
import sys

import torch

from rankcheck._stand_in_run import current

CPU = torch.device("cpu")
# What torch.device("cpu") gives in an active run. Identity tells it from a tensor's `device`.
HOST = torch.device("cpu")

_LITERAL = sys.intern("cpu")
_GPU = re.compile(r"cuda(:(\d+|None))?")  # A tensor's `device.index` is None here.


def is_gpu(device: object) -> bool:
    if isinstance(device, torch.device):
        return device.type == "cuda"
    if isinstance(device, str):
        return _GPU.fullmatch(device) is not None
    return type(device) is int and device >= 0


def is_host(device: object) -> bool:
    """Whether the source spells out the CPU. Python interns a literal, but no `device.type`."""
    return device is HOST or device is _LITERAL


def count() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("WORLD_SIZE") or 1)


def current_index() -> int:
    """Until the code chooses, the one that a training script would have chosen for its rank."""
    run = current()
    if run is not None and run.device is not None:
        return run.device
    return int(os.environ.get("LOCAL_RANK") or 0)


def choose(device: torch.device | str | int | None) -> None:
    index = torch.device(device).index if isinstance(device, str | torch.device) else device
    if (run := current()) is not None and index is not None and index >= 0:
        run.device = index
