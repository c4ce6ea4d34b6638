"""Stands in for CUDA's streams and events. The CPU does all work at once, so none has to wait."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from rankcheck import _stand_in_devices as devices
from rankcheck._stand_in_cuda import answer, stand_in


class _Finished:
    def __init__(self, *_args: object, **_kwargs: object) -> None:
        pass

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", devices.current_index())

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass


class _Event(_Finished):
    __class__ = torch.cuda.Event  # type: ignore[assignment]  # For isinstance.

    def record(self, stream: object = None) -> None:
        pass

    def wait(self, stream: object = None) -> None:
        pass

    def elapsed_time(self, end_event: object) -> float:
        return 1.0  # The same each time, so that a run repeats; and safe to divide by.


class _Stream(_Finished, contextlib.nullcontext[None]):
    __class__ = torch.cuda.Stream  # type: ignore[assignment]
    priority = 0

    def __enter__(self) -> Any:
        return self

    def wait_event(self, event: object) -> None:
        pass

    def wait_stream(self, stream: object) -> None:
        pass

    def record_event(self, event: _Event | None = None) -> _Event:
        return event or _Event()


def install() -> None:
    cuda, default = torch.cuda, _Stream()
    stand_in(cuda.Event, "__new__", _Event)
    stand_in(cuda.Stream, "__new__", _Stream)
    answer(cuda, "current_stream", default)
    answer(cuda, "default_stream", default)
    answer(cuda, "set_stream")
    answer(torch.Tensor, "record_stream")
