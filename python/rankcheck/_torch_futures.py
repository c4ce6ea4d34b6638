"""Futures of collectives that, like their works, complete only when someone waits for them.

A wait for a future never reaches the backend, so PyTorch's methods for that are wrapped.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
import torch.distributed as dist

from rankcheck._torch_hooks import RankGroups

_Future: Any = torch._C.Future
_Work: Any = dist.Work
_is_done, _wait_for_future, _wait_for_work = _Future.done, _Future.wait, _Work.wait


def install() -> None:
    _Work.get_future = _get_future


@functools.cache
def _wrap_waits() -> None:
    """Not before a subject asks for a future, since every collective would pay."""
    _Future.done, _Future.wait, _Work.wait = _done, _wait, _wait_and_fulfil


def _get_future(work: dist.Work) -> torch.futures.Future[Any]:
    _wrap_waits()
    promised = RankGroups.current.promised
    future = next((future for each, future in promised if each is work), None)
    if future is None:
        future = torch.futures.Future()
        promised.append((work, future))
    # DDP waits for its hooks' futures from C++, as the backward pass ends.
    if torch._C._current_graph_task_id() != -1:
        torch.autograd.Variable._execution_engine.queue_callback(_fulfil_all)
    return future


def _wait_and_fulfil(work: dist.Work, *arguments: Any, **keywords: Any) -> Any:
    result = _wait_for_work(work, *arguments, **keywords)
    promised = RankGroups.current.promised
    for index, (each, future) in enumerate(promised):
        if each is work:
            del promised[index]
            future.set_result(work.result())
            break
    return result


def _fulfil_all() -> None:
    while promised := RankGroups.current.promised:
        _wait_and_fulfil(promised[0][0])


def _done(future: Any) -> bool:
    """A future may follow from any of the promised ones, so each has its chance in turn."""
    for work, _ in list(RankGroups.current.promised):
        if _is_done(future):
            break
        if work.is_completed():
            _wait_and_fulfil(work)
    return bool(_is_done(future))


def _wait(future: Any) -> Any:
    for work, own in list(RankGroups.current.promised):
        if own is future:
            _wait_and_fulfil(work)
    while RankGroups.current.promised and not _done(future):
        pass
    return _wait_for_future(future)
