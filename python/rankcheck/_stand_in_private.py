"""Every private name of PyTorch that the stand-in uses."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch
import torch.utils._device
import torch.utils._pytree
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

# Places to patch, each as its owner and its name.
LAZY_INIT = (torch.cuda, "_lazy_init")  # C++ calls it before it puts anything on a GPU.
LAZY_CALL = (torch.cuda, "_lazy_call")
RUN_BACKWARD = (torch.autograd, "_engine_run_backward")
CAST_FOR_CUSTOM_FWD = (torch.amp.autocast_mode, "_cast")
DDP_CHECK_OF_BATCH_NORM = (DistributedDataParallel, "_passing_sync_batchnorm_handle")
DEFAULT_DEVICE = (torch.utils._device.DeviceContext, "__init__")

# Module.to reads its arguments with this.
PARSE_TO = torch._C._nn._parse_to
FACTORIES = frozenset(torch.utils._device._device_constructors())


def calls_lazy_init(frame: FrameType) -> bool:
    return LAZY_INIT[1] in frame.f_code.co_names


def is_autocast_enabled(context: torch.autocast) -> bool:
    return bool(context._enabled)


def is_compiler_loaded() -> bool:
    return hasattr(sys.modules.get("torch._dynamo"), "set_stance")


def map_tensors(function: Callable[[torch.Tensor], torch.Tensor], nested: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, nested)


@contextlib.contextmanager
def entered(mode: TorchFunctionMode) -> Iterator[None]:
    """Like `with mode`, but once at most, and safe from code that leaves a mode of its own on."""
    if mode in torch.overrides._get_current_function_mode_stack():
        yield
        return
    torch.overrides._push_mode(mode)
    try:
        yield
    finally:
        stack = torch.overrides._get_current_function_mode_stack()
        for _ in stack:
            torch.overrides._pop_mode()
        for each in stack:
            if each is not mode:
                torch.overrides._push_mode(each)
