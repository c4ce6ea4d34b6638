"""Stands in for CUDA's autocast and GradScaler with the CPU's."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from rankcheck import _stand_in_patch as patch
from rankcheck import _stand_in_private as private
from rankcheck._stand_in_patch import Function
from rankcheck._stand_in_run import current, name_gpu

_HALVES = (torch.float16, torch.bfloat16)
# Of the ops that CUDA's autocast runs in float32, those that the CPU's leaves in half precision.
_NAMES_IN_FLOAT32 = """
    __pow__ __rdiv__ __rpow__ __rtruediv__ acos asin cosh cosine_similarity cross_entropy cumprod
    cumsum dist erfinv exp expm1 group_norm layer_norm log log10 log1p log2 log_softmax logsumexp
    norm normalize pdist pow reciprocal renorm rsqrt sinh softmax softmin softplus sum tan
"""
_IN_FLOAT32 = frozenset(_NAMES_IN_FLOAT32.split())


class _Regions(threading.local):
    """As a decorator, one autocast object serves all ranks, so it cannot hold what to undo."""

    def __init__(self) -> None:
        self.open: list[contextlib.ExitStack] = []


_regions = _Regions()


def as_under_cuda_autocast(func: Function, args: Any, kwargs: Any) -> tuple[Any, Any]:
    has_its_dtype = kwargs.get("out") is not None or kwargs.get("dtype") is not None
    if has_its_dtype or getattr(func, "__name__", "") not in _IN_FLOAT32:
        return args, kwargs
    widened = private.map_tensors(
        lambda tensor: tensor.float() if tensor.dtype in _HALVES else tensor, (args, kwargs)
    )
    return widened[0], widened[1]


def _new_autocast(original: Function, context: Any, *args: Any, **kwargs: Any) -> None:
    """With no GPU, PyTorch would warn and switch it off."""
    call = patch.bound(original, context, *args, **kwargs)
    if call.arguments["device_type"] == "cuda":
        context.is_asked_for = call.arguments.get("enabled", True)
        call.arguments["enabled"] = False
    original(*call.args, **call.kwargs)


@contextlib.contextmanager
def _on_both_devices(enabled: bool, dtype: torch.dtype) -> Iterator[None]:
    """CUDA's own switch moves no CPU tensor, but code reads it."""
    before = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
    lowers = enabled and dtype in _HALVES
    with torch.autocast("cpu", dtype if lowers else None, lowers):
        torch.set_autocast_enabled("cuda", enabled)
        torch.set_autocast_dtype("cuda", dtype)
        try:
            yield
        finally:
            torch.set_autocast_enabled("cuda", before[0])
            torch.set_autocast_dtype("cuda", before[1])


def _enter_autocast(original: Function, context: Any) -> Any:
    if context.device != "cuda":
        return original(context)
    enabled = getattr(context, "is_asked_for", private.is_autocast_enabled(context))
    if enabled:
        name_gpu()
    region = contextlib.ExitStack()
    region.enter_context(_on_both_devices(enabled, context.fast_dtype))
    _regions.open.append(region)
    return context


def _exit_autocast(original: Function, context: Any, *error: object) -> Any:
    if context.device != "cuda" or not _regions.open:
        return original(context, *error)
    _regions.open.pop().close()
    return False


def _cast(original: Function, value: object, device_type: str, dtype: torch.dtype) -> Any:
    return original(value, "cpu" if device_type == "cuda" else device_type, dtype)


def _new_scaler(original: Function, *args: Any, **kwargs: Any) -> None:
    call = patch.bound(original, *args, **kwargs)
    if call.arguments.get("device", "cuda") == "cuda" and call.arguments.get("enabled", True):
        name_gpu()
        call.arguments["device"] = "cpu"
    original(*call.args, **call.kwargs)


def install() -> None:
    # A library's decorators are made while it is imported, and entered later.
    patch.replace(torch.autocast, "__init__", _new_autocast, when=current)
    patch.replace(torch.autocast, "__enter__", _enter_autocast, when=current)
    patch.replace(torch.autocast, "__exit__", _exit_autocast, when=current)
    patch.replace(*private.CAST_FOR_CUSTOM_FWD, _cast, when=current)
    patch.replace(torch.amp.GradScaler, "__init__", _new_scaler)
