"""Stands in where torch.distributed is told of a GPU: in DDP, meshes, subgroups and barriers."""

from __future__ import annotations

import os
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.nn.parallel import DistributedDataParallel

from rankcheck import _stand_in_devices as devices
from rankcheck import _stand_in_host as host
from rankcheck import _stand_in_patch as patch
from rankcheck import _stand_in_private as private
from rankcheck._stand_in_patch import Function
from rankcheck._stand_in_run import name_gpu


def _moved(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if host.maker_of(tensor) is None else tensor.cuda()


def _move_inputs(_model: object, args: Any, kwargs: Any) -> Any:
    return private.map_tensors(_moved, (args, kwargs))


def _new_ddp(original: Function, model: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
    if len(args) < 2 and not {"device_ids", "output_device"} & set(kwargs):
        original(model, *args, **kwargs)
        return
    call = patch.bound(original, model, *args, **kwargs)
    ids = call.arguments.get("device_ids") or []
    has_one_gpu = len(ids) == 1  # DDP refuses more, on any machine.
    if has_one_gpu:
        name_gpu()
        call.arguments.update(device_ids=None, output_device=None)
    original(*call.args, **call.kwargs)
    if has_one_gpu:
        model.register_forward_pre_hook(_move_inputs, with_kwargs=True)


def _allow_batch_norm(_original: Function, _model: object, module: torch.nn.Module) -> None:
    if any(isinstance(each, torch.nn.SyncBatchNorm) for each in module.modules()):
        name_gpu()


def _new_mesh(
    original: Function, mesh: object, device_type: str, *args: Any, **kwargs: Any
) -> None:
    if device_type == "cuda":
        name_gpu()
        device_type = devices.CPU.type  # No literal, since it does not mean the host.
    original(mesh, device_type, *args, **kwargs)


def _barrier(original: Function, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 3 and kwargs.get("device_ids") is None:
        return original(*args, **kwargs)
    call = patch.bound(original, *args, **kwargs)
    if call.arguments.pop("device_ids") is not None:
        name_gpu()
    return original(*call.args, **call.kwargs)


def _new_subgroups(
    original: Function, group_size: int | None = None, *args: Any, **kwargs: Any
) -> Any:
    if group_size is None:
        name_gpu()
        group_size = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return original(group_size, *args, **kwargs)


def install() -> None:
    patch.replace(dist, "new_subgroups", _new_subgroups)
    patch.replace(DistributedDataParallel, "__init__", _new_ddp)
    patch.replace(*private.DDP_CHECK_OF_BATCH_NORM, _allow_batch_norm)
    patch.replace(DeviceMesh, "__init__", _new_mesh)
    patch.replace(dist, "barrier", _barrier)
