"""Writes out what an autograd class does when it alters the gradient on purpose.

Its result is then a stop, through which the gradient of its input passes straight. So all the code
before and after it can still be held to the slope of the loss.
"""

from __future__ import annotations

import fnmatch
import functools
import re
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from rankcheck import _native
from rankcheck._errors import PACKAGE_FOLDER
from rankcheck._libraries import is_foundation

# Far above float32's rounding, and far below the step of any quantiser.
_NUDGE = 2**-14
_MOSTLY = 0.9


class _Thread(threading.local):
    declared: list[str] | None = None
    replaced: set[str]


_thread = _Thread()


def start(declared: list[str], replaced: set[str]) -> None:
    """For this thread. The names of the classes are added to `replaced`."""
    _intercept()
    _thread.declared, _thread.replaced = declared, replaced


def stop() -> None:
    _thread.declared = None


def enclosing_function(declared: list[str]) -> tuple[str, bool]:
    """See RankHost."""
    own: list[str] = []
    is_declared = False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename != f"{PACKAGE_FOLDER}_implementation.py":
        code = frame.f_code
        is_declared |= code is _written_out.__code__
        is_declared |= _is_among(getattr(code, "co_qualname", code.co_name), declared)
        if not is_foundation(frame.f_globals.get("__name__")) and code.co_name.isidentifier():
            own.append(code.co_name)
        frame = frame.f_back
    return own[0] if len(own) > 1 and own[0] != "forward" else "", is_declared


def _is_among(qualified_name: str, declared: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(f".{qualified_name}.", f"*.{each}.*") for each in declared)


@functools.cache
def _intercept() -> Any:
    """Returns PyTorch's own `apply`."""
    return _native.intercept_apply(torch._C._FunctionBase, _apply)


def _apply(kind: type, *arguments: Any, **keywords: Any) -> Any:
    apply = functools.partial(_intercept().__get__(None, kind), **keywords)
    declared = _thread.declared
    sources = [each for each in arguments if isinstance(each, torch.Tensor) and each.requires_grad]
    if declared is None or not sources or not torch._C._is_fwd_grad_enabled():
        return apply(*arguments)
    if issubclass(kind, torch.autograd.Function) and torch._C._are_functorch_transforms_active():
        return apply(*arguments)  # It comes back here for each level, as a class of one level.
    qualified_name = _name_of(kind)
    name = qualified_name.rpartition(".")[2]
    if not torch.is_grad_enabled():
        _thread.replaced.add(name)
        return apply(*(each.detach() if _is_in(each, sources) else each for each in arguments))
    calls = _native.calls()
    result = apply(*arguments)
    is_declared = _is_among(qualified_name, declared) or enclosing_function(declared)[1]
    is_local = _native.calls() == calls
    if not (is_declared or (is_local and _is_flat(apply, arguments, sources[0], result))):
        return result
    _thread.replaced.add(name)
    return tree_map_only(torch.Tensor, functools.partial(_written_out, sources[0]), result)


def _name_of(kind: type) -> str:
    """torch.func runs a class as another, which it names after the first."""
    if is_foundation(kind.__module__):
        return re.sub("^(Vmapped)+|(Generated)+$", "", kind.__qualname__)
    return kind.__qualname__


def _is_in(value: object, tensors: list[torch.Tensor]) -> bool:
    return any(value is each for each in tensors)


def _written_out(source: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    if not result.requires_grad:
        return result
    if result.shape != source.shape:
        return result.detach()
    return result.detach() + (source - source.detach()).to(result.dtype)


def _main_result(result: object) -> Any:
    """The first of several, if no other has gradient. Under vmap, the last is the batch's dim."""
    if not isinstance(result, tuple) or not result:
        return result
    return None if any(getattr(each, "requires_grad", False) for each in result[1:]) else result[0]


def _is_flat(
    apply: Callable[..., Any], arguments: tuple[Any, ...], source: torch.Tensor, result: object
) -> bool:
    """Whether it rounds, or takes a sign. Its backward can then only be an estimator."""
    result = _main_result(result)
    if not isinstance(result, torch.Tensor) or result.shape != source.shape or not source.numel():
        return False
    with torch.no_grad():
        size = source.abs()
        # The largest element often sets a quantiser's scale.
        is_nudged = (size < size.amax()) | (size.amin() == size.amax())
        least = 4 * torch.finfo(source.dtype).eps * size
        step = torch.maximum(_NUDGE * size.clamp(max=1), least) * is_nudged
        is_same = torch.zeros_like(is_nudged)
        for nudged in (source - step, source + step):  # One of them may cross to the next level.
            other = apply(*(nudged if each is source else each for each in arguments))
            is_same |= _main_result(other) == result
        return bool(is_same[step != 0].sum() >= _MOSTLY * (step != 0).sum())
