"""Knows which tensors would surely be on the CPU, on a machine with a GPU.

The mark is on a tensor's storage, so views and parameters share it. It names whose code made the
tensor. Code that has asked whether it is on a GPU was told no, and might otherwise have moved the
tensor, so its marks are doubted from then on.
"""

from __future__ import annotations

import functools
from types import CodeType

import torch

from rankcheck import _stand_in_callers as callers

_MARK = "rankcheck_host_maker"
_EVERYONE = "<everyone>"

# For good, since an answer may be kept in a global.
_doubted: set[str] = set()


def _storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # A sparse tensor has none, nor has one inside vmap.
        return None


def maker_of(tensor: torch.Tensor) -> str | None:
    return getattr(_storage_of(tensor), _MARK, None)


def mark(tensor: torch.Tensor, maker: str | None) -> None:
    if (storage := _storage_of(tensor)) is not None:
        setattr(storage, _MARK, maker)


def doubt_callers() -> None:
    if not callers.is_system_calling():
        _doubted.update(callers.owners_on_stack())


def doubt_everyone() -> None:
    _doubted.add(_EVERYONE)


@functools.lru_cache(maxsize=4096)
def tests_device_type(code: CodeType) -> bool:
    """Whether it may hold `device.type == "cuda"`, which cannot be seen as it runs."""
    groups = (each if isinstance(each, tuple | frozenset) else [each] for each in code.co_consts)
    return "type" in code.co_names and any("cuda" in each or "cpu" in each for each in groups)


def is_on_host(tensor: torch.Tensor) -> bool:
    """True only if the tensor would surely be on the CPU, were there a GPU."""
    maker = maker_of(tensor)
    return maker is not None and _doubted.isdisjoint({maker, _EVERYONE, *callers.owners_on_stack()})
