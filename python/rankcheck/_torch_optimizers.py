"""Shows the engine the gradients that a subject's own optimizers see, and their state."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from rankcheck import _native

_Call = tuple[tuple[Any, ...], dict[str, Any]]


class _Rank(threading.local):
    def __init__(self) -> None:
        # With the number of calls that the rank had made when each last looked at the gradients.
        self.optimizers: dict[Optimizer, int] = {}


_rank = _Rank()


@functools.cache
def install() -> None:
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)


def forget() -> None:
    _rank.optimizers = {}


def state_by_parameter() -> Iterator[tuple[torch.Tensor, str, torch.Tensor]]:
    """Of all that have stepped on this rank, the latest last."""
    for optimizer in _rank.optimizers:
        for parameter, state in optimizer.state.items():
            for key, value in state.items() if isinstance(state, dict) else ():
                if isinstance(value, torch.Tensor):
                    yield parameter, str(key), value


def _show_gradients(optimizer: Optimizer) -> None:
    # PyTorch's own take the gradients as they are. Another may yet average them.
    is_plain = type(optimizer).step.__module__.startswith("torch.optim")
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    _native.before_optimizer_step(parameters, is_plain)
    _rank.optimizers[optimizer] = _native.calls()


def _before_step(optimizer: Optimizer, arguments: Any, keywords: dict[str, Any]) -> _Call | None:
    if not _native.is_watching_optimizers():
        return None
    closure: Callable[[], Any] | None = keywords.get("closure", (*arguments, None)[1])
    if not callable(closure):
        _show_gradients(optimizer)
        return None

    def then_show() -> Any:
        loss = closure()
        _show_gradients(optimizer)
        return loss

    if "closure" in keywords:
        return arguments, {**keywords, "closure": then_show}
    return (arguments[0], then_show, *arguments[2:]), keywords


def _after_step(optimizer: Optimizer, _arguments: Any, _keywords: Any) -> None:
    calls = _rank.optimizers.get(optimizer)
    if calls is not None and _native.is_watching_optimizers() and calls != _native.calls():
        _native.optimizer_has_communicated()
