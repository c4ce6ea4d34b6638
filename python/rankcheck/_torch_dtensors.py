"""Reads and writes DTensors whole. Their module is slow to import, so only user code does that."""

from __future__ import annotations

import sys
from typing import Any

import torch

_MODULE = "torch.distributed.tensor"
_made = False
_is_watched = False


def is_dtensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get(_MODULE), "DTensor", ()))


def watch() -> None:
    if not _is_watched and _MODULE in sys.modules:
        _install()


def have_been_made() -> bool:
    """In this process. One that has imported their module late is taken to have."""
    return _made or (not _is_watched and _MODULE in sys.modules and _has_specs())


def _has_specs() -> bool:
    _install()
    propagator = sys.modules[_MODULE].DTensor._op_dispatcher.sharding_propagator
    return bool(propagator.propagate_op_sharding.cache_info().currsize)


def _install() -> None:
    global _is_watched
    _is_watched = True
    spec: Any = sys.modules[f"{_MODULE}._dtensor_spec"].DTensorSpec
    finish = spec.__post_init__

    def finish_and_note(self: object) -> None:
        global _made
        _made = True
        finish(self)

    spec.__post_init__ = finish_and_note


def whole_of(tensor: Any) -> Any:
    if not is_dtensor(tensor):
        return tensor
    with torch.no_grad():
        return tensor.detach().full_tensor().clone()


def assign_whole(tensor: Any, values: torch.Tensor) -> None:
    with torch.no_grad():
        if not is_dtensor(tensor):
            tensor.copy_(values)
            return
        module = sys.modules[_MODULE]
        mesh = tensor.device_mesh
        partial = [dim for dim, each in enumerate(tensor.placements) if each.is_partial()]
        placements = [
            module.Replicate() if each.is_partial() else each for each in tensor.placements
        ]
        own = module.distribute_tensor(values, mesh, placements, src_data_rank=None).to_local()
        is_zero = any(
            tensor.placements[dim].is_partial("sum") and mesh.get_local_rank(dim) > 0
            for dim in partial
        )
        tensor._local_tensor.copy_(torch.zeros_like(own) if is_zero else own)


def is_uneven_beyond(tensor: Any, axes: list[str]) -> bool:
    if not is_dtensor(tensor):
        return False
    mesh = tensor.device_mesh
    names = mesh.mesh_dim_names or [""] * mesh.ndim
    return any(
        hasattr(each, "dim") and name not in axes and tensor.shape[each.dim] % size
        for name, size, each in zip(names, mesh.shape, tensor.placements, strict=True)
    )
