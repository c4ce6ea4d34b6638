"""Sees each op of an active run. It turns the GPU into the CPU, and follows the host's tensors."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rankcheck import _stand_in_amp as amp
from rankcheck import _stand_in_callers as callers
from rankcheck import _stand_in_devices as devices
from rankcheck import _stand_in_host as host
from rankcheck import _stand_in_patch as patch
from rankcheck import _stand_in_private as private
from rankcheck._stand_in_batch_norm import KERNELS
from rankcheck._stand_in_guards import demanded_device
from rankcheck._stand_in_patch import Function
from rankcheck._stand_in_run import USES_BATCH_NORM_KERNELS, current, help_with, name_gpu, served
from rankcheck._stand_in_types import cpu_type_for

Args = tuple[Any, ...]
Keywords = dict[str, Any]


def _tensors_in(values: Iterable[object]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _maker() -> str | None:
    """PyTorch's own code, as in a module or an object collective, knows where its tensors go."""
    frame = callers.caller()
    owner = callers.owner_of(frame)
    return None if owner == callers.SYSTEM or host.tests_device_type(frame.f_code) else owner


def _any_op(func: Function, args: Args, kwargs: Keywords) -> Any:
    if "device" in kwargs:
        return _placed(kwargs["device"], args, lambda to: func(*args, **kwargs | {"device": to}))
    if torch.is_autocast_enabled("cuda"):
        args, kwargs = amp.as_under_cuda_autocast(func, args, kwargs)
    result = func(*args, **kwargs)
    if not isinstance(result, Tensor | tuple | list):
        return result
    values = (*args, *kwargs.values())
    if func in private.FACTORIES and not any(isinstance(each, Tensor) for each in values):
        maker = _maker()
    else:
        maker = None
        for tensor in _tensors_in(values):
            if (maker := host.maker_of(tensor)) is None:
                break
    if maker is not None:
        for tensor in _tensors_in([result]):
            host.mark(tensor, maker)
    return result


def _placed(device: object, args: Args, make: Function) -> Any:
    """Calls `make` with the device to use. The first of `args` may be a tensor that is moved."""
    to_gpu = devices.is_gpu(device) and served() is not None
    if to_gpu:
        name_gpu()
    result = make(devices.CPU if to_gpu else device)
    if not isinstance(result, Tensor):
        return result
    was_on_host = host.maker_of(result) is not None
    if to_gpu:
        # A real move copies, so a collective on the result leaves the source as it was.
        return result.clone() if was_on_host else result
    if not devices.is_host(device):
        if was_on_host:
            host.mark(result, None)  # A device such as `x.device` may be either.
        return result
    if was_on_host or (maker := _maker()) is None:
        return result
    if args and result is args[0]:
        run = current()
        if run is None or run.is_import:  # Every target is imported so, and most name no GPU.
            return result
        result = result.clone()
    host.mark(result, maker)
    return result


def _to(func: Function, args: Args, kwargs: Keywords) -> Any:
    first = args[1] if len(args) > 1 else kwargs.get("other", kwargs.get("tensor"))
    if isinstance(first, Tensor):
        return _like_other(func, args, kwargs)
    if len(args) < 2 or isinstance(first, torch.dtype):
        return _any_op(func, args, kwargs)
    return _placed(first, args, lambda to: func(args[0], to, *args[2:], **kwargs))


def _like_other(func: Function, args: Args, kwargs: Keywords) -> Any:
    source, other = _tensors_in((*args, *kwargs.values()))
    if host.maker_of(source) is not None and host.maker_of(other) is not None:
        return _any_op(func, args, kwargs)
    return _placed(None, args, lambda _: func(*args, **kwargs))


def _cuda(func: Function, args: Args, kwargs: Keywords) -> Any:
    if served() is None:
        return func(*args, **kwargs)
    layout = kwargs.get("memory_format", torch.preserve_format)
    return _placed("cuda", args, lambda to: args[0].to(to, memory_format=layout))


def _cpu(func: Function, args: Args, kwargs: Keywords) -> Any:
    return _placed(devices.HOST, args, lambda _: func(*args, **kwargs))


def _type(func: Function, args: Args, kwargs: Keywords) -> Any:
    kind = args[1] if len(args) > 1 else kwargs.get("dtype")
    if kind is None or isinstance(kind, torch.dtype):
        return _any_op(func, args, kwargs)
    if (on_cpu := cpu_type_for(kind)) is None:  # It may be what `x.type()` gave.
        return _placed(None, args, lambda _: func(*args, **kwargs))
    return _placed("cuda", args, lambda _: func(args[0], on_cpu))


def _pin_memory(func: Function, args: Args, kwargs: Keywords) -> Any:
    if served() is None:
        return func(*args, **kwargs)
    name_gpu()
    return _any_op(Tensor.clone, args[:1], {})


def _parse_to(func: Function, args: Args, kwargs: Keywords) -> Any:
    """Module.to passes the device on to each tensor, so an index only has to become a GPU."""
    if args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs = kwargs | {"device": f"cuda:{kwargs['device']}"}
    return func(*args, **kwargs)


def _new_device(func: Function, args: Args, kwargs: Keywords) -> Any:
    if len(args) == 1 and not kwargs:
        if devices.is_host(args[0]):
            return devices.HOST
        if type(args[0]) is int and served() is not None:
            name_gpu()
            return func("cuda", args[0])
    return func(*args, **kwargs)


def _get_device(func: Function, args: Args, kwargs: Keywords) -> Any:
    run = served()
    if run is None or run.is_import or callers.is_system_calling() or host.is_on_host(args[0]):
        return func(*args, **kwargs)
    name_gpu()
    return devices.current_index()


def _where(attribute: str, func: Function, args: Args, kwargs: Keywords) -> Any:
    """Answers `is_cuda`, `is_cpu` or `device`."""
    truth, frame = func(*args, **kwargs), callers.caller()
    gpu = demanded_device(frame, frame.f_lineno, attribute)
    if gpu is not None and not host.is_on_host(args[0]) and served() is not None:
        name_gpu()
        return {"is_cuda": True, "is_cpu": False, "device": gpu}[attribute]
    if gpu is None and (attribute != "device" or host.tests_device_type(frame.f_code)):
        host.doubt_callers()
    return truth


def _batch_norm(kernel: Function, _func: Function, args: Args, kwargs: Keywords) -> Any:
    name_gpu(USES_BATCH_NORM_KERNELS)
    return kernel(*args, **kwargs)


_SPECIAL: dict[object, Function] = {
    Tensor.to: _to,
    Tensor.type_as: _like_other,
    Tensor.cuda: _cuda,
    Tensor.cpu: _cpu,
    Tensor.type: _type,
    Tensor.pin_memory: _pin_memory,
    Tensor.get_device: _get_device,
    private.PARSE_TO: _parse_to,
    torch.device: _new_device,
    **{
        getattr(Tensor, name).__get__: functools.partial(_where, name)
        for name in ("is_cuda", "is_cpu", "device")
    },
    **{
        op: functools.partial(_batch_norm, kernel)
        for name, kernel in KERNELS.items()
        for packet in [getattr(torch.ops.aten, name)]
        for op in (getattr(torch, name), packet, packet.default)
    },
}


class _Mode(TorchFunctionMode):
    def __torch_function__(
        self, func: Function, types: object, args: Args = (), kwargs: Keywords | None = None
    ) -> Any:
        kwargs = kwargs or {}
        run = current()
        if run is None or not run.active:  # A helper thread may outlive its run.
            return func(*args, **kwargs)
        if kwargs.get("pin_memory") and served() is not None:
            name_gpu()
            kwargs = kwargs | {"pin_memory": False}
        handler: Function = _SPECIAL.get(func, _any_op)
        return handler(func, args, kwargs)


_MODE = _Mode()


def watching() -> contextlib.AbstractContextManager[None]:
    """While it lasts, this thread's ops are seen."""
    return private.entered(_MODE)


def _run_backward(original: Function, *args: Any, **kwargs: Any) -> Any:
    """`backward` is an op too, and a mode is off inside an op. Custom backwards need it on."""
    run = current()
    if run is None or not run.active:
        return original(*args, **kwargs)
    with watching():
        return original(*args, **kwargs)


def _start_thread(original: Function, thread: threading.Thread) -> None:
    if (run := current()) is not None and run.active and not run.is_import:
        work = thread.run

        def watched() -> None:
            help_with(run)
            with watching():
                work()

        thread.run = watched  # type: ignore[method-assign]
    original(thread)


def _without_compiling() -> Any:
    """The compiler cannot trace the mode, and its code for a CPU says nothing of a GPU's."""
    if private.is_compiler_loaded():
        return torch.compiler.set_stance("force_eager")
    return contextlib.nullcontext()


def _compile(original: Function, *args: Any, **kwargs: Any) -> Any:
    was_loaded = private.is_compiler_loaded()
    compiled = original(*args, **kwargs)
    if not was_loaded and (run := current()) is not None and run.active:
        patch.until_inactive(_without_compiling())
    return compiled


def install() -> None:
    patch.replace(*private.RUN_BACKWARD, _run_backward, when=current)
    patch.replace(threading.Thread, "start", _start_thread, when=current)
    patch.replace(torch, "compile", _compile, when=current)
    patch.while_active(_without_compiling)
