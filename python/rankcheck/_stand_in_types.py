"""Stands in for GPUs that are named outside an op: in tensor types, generators and defaults."""

from __future__ import annotations

from typing import Any

import torch

from rankcheck import _stand_in_devices as devices
from rankcheck import _stand_in_host as host
from rankcheck import _stand_in_patch as patch
from rankcheck import _stand_in_private as private
from rankcheck._stand_in_patch import Function
from rankcheck._stand_in_run import name_gpu, served

_ELEMENTS = "BFloat16 Bool Byte Char Double Float Half Int Long Short"
_TENSOR_TYPES = [f"{each}Tensor" for each in _ELEMENTS.split()]
_cpu_types: dict[object, Any] = {}


def cpu_type_for(kind: object) -> Any:
    """torch.FloatTensor for torch.cuda.FloatTensor or its name, and so on. Otherwise None."""
    return _cpu_types.get(kind)


def _proxy(real: Any, name: str, make: Function) -> type:
    """For a type of C++, which cannot be patched. Within a run, calling it calls `make`."""

    class Proxy(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return (real if served() is None else make)(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __getattr__(cls, attribute: str) -> Any:
            return getattr(real, attribute)

    return Proxy(name, (), {"__module__": real.__module__})


def _stand_in_for_tensor_type(name: str) -> None:
    real, on_cpu = getattr(torch.cuda, name), getattr(torch, name)

    def make(*args: Any, device: object = None, **kwargs: Any) -> Any:
        name_gpu()
        return on_cpu(*args, **kwargs)

    # Tensor.type goes by the name of the class.
    proxy = _proxy(real, f"torch.cuda.{name}", make)
    _cpu_types.update(dict.fromkeys([real, proxy, f"torch.cuda.{name}"], on_cpu))
    patch.swap(torch.cuda, name, proxy)


_RealGenerator = torch.Generator


class _AnyGenerator(type(_RealGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is _Generator:
            return isinstance(instance, _RealGenerator)
        return type.__instancecheck__(cls, instance)


class _Generator(_RealGenerator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        if devices.is_gpu(device) and served() is not None:
            name_gpu()
            device = devices.CPU
        new: Function = _RealGenerator.__new__
        return new(_RealGenerator if cls is _Generator else cls, device)


def _default_device(original: Function, context: object, device: Any) -> None:
    """Serves set_default_device and `with torch.device(...)`."""
    if devices.is_gpu(device):
        name_gpu()
        host.doubt_everyone()
        device = devices.CPU
    elif torch.device(device).type == "cpu" and not devices.is_host(device):
        host.doubt_everyone()  # It may be an input's device.
    original(context, device)


def _default_tensor_type(original: Function, kind: Any) -> None:
    if (on_cpu := cpu_type_for(kind)) is not None:
        name_gpu()
        host.doubt_everyone()
    original(on_cpu or kind)


def _restore_location(original: Function, storage: object, location: str) -> Any:
    """Serves torch.load, for its `map_location` and for what was saved from a GPU."""
    if devices.is_gpu(location):
        name_gpu()
        location = "cpu"
    return original(storage, location)


def install() -> None:
    for name in _TENSOR_TYPES:
        _stand_in_for_tensor_type(name)
    patch.swap(torch, "Generator", _Generator)
    patch.replace(*private.DEFAULT_DEVICE, _default_device)
    patch.replace(torch, "set_default_tensor_type", _default_tensor_type)
    patch.replace(torch.serialization, "default_restore_location", _restore_location)
