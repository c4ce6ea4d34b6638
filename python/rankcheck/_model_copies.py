"""Gives each rank and run a model of its own, equal to what the user's factory builds there."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from rankcheck import _native
from rankcheck._environment import Watched
from rankcheck._errors import UsageError

_Keywords = tuple[tuple[str, Any], ...]
_MOST_TEMPLATES = 4

# A factory may load its model from disk, so a copy is made where that is as good.
_templates: dict[object, torch.nn.Module] = {}


def unwrapped(model: torch.nn.Module) -> torch.nn.Module:
    return model.module if isinstance(model, DistributedDataParallel) else model


def new_model(factory: Callable[..., Any], seed: int, keywords: _Keywords) -> torch.nn.Module:
    if "mesh" in dict(keywords):
        return _build(factory, seed, keywords)
    key = (factory, seed, keywords)
    template = _templates.pop(key, None)
    if template is None:
        questions = _questions_about_rank()
        template = _build(factory, seed, keywords)
        if _questions_about_rank() != questions:
            return template  # It may hold the answers.
    _templates[key] = template
    if len(_templates) > _MOST_TEMPLATES:
        del _templates[next(iter(_templates))]
    problem: object = "its hooks are closures"
    if not _has_closures(template):
        try:
            return _copy_of(template)
        except Exception as error:
            problem = error
    again = _build(factory, seed, keywords)
    if set(again.parameters()).isdisjoint(template.parameters()):
        return again
    with contextlib.suppress(Exception):
        return _copy_of(template)
    raise UsageError(
        f"each rank needs its own model, but the factory in module() returns the same one, and "
        f"rankcheck cannot copy that ({problem}); build it in the factory"
    )


def _questions_about_rank() -> int:
    return _native.questions() + Watched.reads_of_rank


def _build(factory: Callable[..., Any], seed: int, keywords: _Keywords) -> torch.nn.Module:
    """From a fixed seed, so that cases repeat."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = factory(**dict(keywords))
    if not isinstance(model, torch.nn.Module):
        raise UsageError(
            f"the factory in module() returns a {type(model).__name__}; return an nn.Module"
        )
    return unwrapped(model)


def _attributes_of(model: torch.nn.Module) -> Iterator[Any]:
    """With what its tables hold, such as hooks."""
    for module in model.modules():
        for value in vars(module).values():
            yield from value.values() if isinstance(value, dict) else [value]


def _has_closures(model: torch.nn.Module) -> bool:
    """A copy's would still act on the original. A parameter's hooks are not copied at all."""
    return any(
        getattr(each, "__closure__", None) or getattr(each, "_backward_hooks", None)
        for each in _attributes_of(model)
        if not isinstance(each, torch.nn.Module)
    )


def _copy_of(model: torch.nn.Module) -> torch.nn.Module:
    # deepcopy refuses a tensor that was computed from parameters, as weight_norm keeps one.
    computed = {
        id(each): each.detach().clone()
        for each in _attributes_of(model)
        if isinstance(each, torch.Tensor) and not each.is_leaf
    }
    return copy.deepcopy(model, computed)
