"""Stands in for the functions of torch.cuda."""

from __future__ import annotations

import collections
import linecache
import re
from types import SimpleNamespace
from typing import Any

import torch

from rankcheck import _stand_in_callers as callers
from rankcheck import _stand_in_devices as devices
from rankcheck import _stand_in_host as host
from rankcheck import _stand_in_patch as patch
from rankcheck import _stand_in_private as private
from rankcheck._stand_in_guards import demanded_device
from rankcheck._stand_in_patch import Function
from rankcheck._stand_in_run import NeedsGpu, current, name_gpu, served

# Old enough that code does not reach for the newest kernels, and new enough for bfloat16.
_PROPERTIES = SimpleNamespace(
    name="CPU stand-in", major=8, minor=0, total_memory=80 << 30, multi_processor_count=108
)

_ANSWERS: dict[str, object] = {
    "get_device_capability": (_PROPERTIES.major, _PROPERTIES.minor),
    "get_device_name": _PROPERTIES.name,
    "get_device_properties": _PROPERTIES,
    "is_bf16_supported": True,
    "mem_get_info": (_PROPERTIES.total_memory, _PROPERTIES.total_memory),
    "memory_summary": "",
    "init": None,
    "ipc_collect": None,
    "reset_accumulated_memory_stats": None,
    "reset_max_memory_allocated": None,
    "reset_max_memory_cached": None,
    "reset_peak_memory_stats": None,
    "set_per_process_memory_fraction": None,
    "set_sync_debug_mode": None,
    "synchronize": None,
}

_DIVIDES_BY_COUNT = re.compile(r"[%/]\s*[\w.]*device_count\(")


def stand_in(owner: object, name: str, function: Function) -> None:
    """Calling it names the GPU, and calls `function` in its place."""

    def named(_original: Function, *args: Any, **kwargs: Any) -> Any:
        name_gpu()
        return function(*args, **kwargs)

    patch.replace(owner, name, named)


def answer(owner: object, name: str, value: object = None) -> None:
    stand_in(owner, name, lambda *_args, **_kwargs: value)


def _calling_line() -> str:
    frame = callers.caller()
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def _is_available(_original: Function) -> bool:
    if callers.is_system_calling():
        return False
    frame = callers.caller()
    if demanded_device(frame, frame.f_lineno, "is_available") is not None and served() is not None:
        name_gpu()
        return True
    host.doubt_callers()
    return False


def _is_accelerator_available(_original: Function) -> bool:
    host.doubt_callers()
    return False


def _device_count(_original: Function) -> int:
    """Libraries count GPUs to learn whether there is one, unless they divide by the count."""
    is_users = callers.owner_of(callers.caller()) == callers.USER
    if served() is not None and (is_users or _DIVIDES_BY_COUNT.search(_calling_line())):
        name_gpu()
        return devices.count()
    host.doubt_callers()
    return 0


def _lazy_init(_original: Function) -> None:
    name_gpu()
    # If C++ is asking, it must not go on. It would take CUDA for initialised, and not ask again.
    if callers.is_system_calling() or not private.calls_lazy_init(callers.caller()):
        raise NeedsGpu("it uses the GPU in a way that the CPU cannot stand in for")


def _lazy_call(original: Function, function: Function, **options: Any) -> None:
    if callers.is_system_calling():
        original(function, **options)
    else:
        name_gpu()
        function()


def _manual_seed(_original: Function, seed: int) -> None:
    """The GPU's random numbers come from the CPU's generator."""
    if callers.is_system_calling():  # torch.manual_seed, which seeds that one itself.
        return
    if int(seed) != torch.initial_seed():  # Code for any device gives them all one seed.
        name_gpu()
    torch.default_generator.manual_seed(int(seed))


class _DefaultGenerators(tuple[torch.Generator, ...]):
    def __getitem__(self, _index: Any) -> Any:
        name_gpu()
        return torch.default_generator


def _new_device_context(_original: Function, context: Any, device: Any) -> None:
    # A negative index is PyTorch's way to say that there is nothing to do.
    context.idx = context.prev_idx = -1
    if not (isinstance(device, int) and device < 0):
        name_gpu()
        context.stands_in_for = device


def _enter_device_context(original: Function, context: Any) -> None:
    if hasattr(context, "stands_in_for"):
        context.before = devices.current_index()
        devices.choose(context.stands_in_for)
    else:
        original(context)


def _exit_device_context(original: Function, context: Any, *error: object) -> None:
    if hasattr(context, "stands_in_for"):
        devices.choose(context.before)
    else:
        original(context, *error)


def _capture_graph(*_args: object, **_kwargs: object) -> None:
    raise NeedsGpu("it captures a CUDA graph")


def _install_devices() -> None:
    cuda = torch.cuda
    patch.replace(cuda, "is_available", _is_available, when=current)
    patch.replace(torch.accelerator, "is_available", _is_accelerator_available, when=current)
    patch.replace(cuda, "device_count", _device_count, when=current)
    stand_in(cuda, "current_device", devices.current_index)
    stand_in(cuda, "set_device", devices.choose)
    stand_in(torch.accelerator, "current_device_index", devices.current_index)
    stand_in(torch.accelerator, "set_device_index", devices.choose)
    answer(torch.accelerator, "synchronize")
    patch.replace(cuda.device, "__init__", _new_device_context)
    patch.replace(cuda.device, "__enter__", _enter_device_context)
    patch.replace(cuda.device, "__exit__", _exit_device_context)


def _install_random_numbers() -> None:
    cuda = torch.cuda
    patch.replace(cuda, "manual_seed", _manual_seed)
    patch.replace(cuda, "manual_seed_all", _manual_seed)
    stand_in(cuda, "initial_seed", torch.initial_seed)
    stand_in(cuda, "get_rng_state", lambda device=None: torch.get_rng_state())
    stand_in(cuda, "get_rng_state_all", lambda: [torch.get_rng_state()] * devices.count())
    stand_in(cuda, "set_rng_state", lambda new_state, device=None: torch.set_rng_state(new_state))
    patch.swap(cuda, "default_generators", _DefaultGenerators())


def install() -> None:
    cuda = torch.cuda
    _install_devices()
    _install_random_numbers()
    patch.replace(*private.LAZY_INIT, _lazy_init)
    patch.replace(*private.LAZY_CALL, _lazy_call)
    for name, value in _ANSWERS.items():
        answer(cuda, name, value)
    # These change no result, and code for any device may call them, so they do not name the GPU.
    patch.replace(cuda, "memory_stats", lambda *_, **__: collections.defaultdict(int))
    patch.replace(cuda, "is_current_stream_capturing", lambda _: False)
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        patch.replace(cuda.nvtx, name, lambda *_, **__: 0)
    stand_in(cuda.CUDAGraph, "__new__", _capture_graph)
    stand_in(cuda, "graph_pool_handle", _capture_graph)
    stand_in(cuda, "make_graphed_callables", _capture_graph)
