"""Finds and names the parameters, buffers and optimizer state of one subject on one rank."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from rankcheck import _native, _torch_optimizers
from rankcheck._inputs import Input
from rankcheck._model_copies import unwrapped

NamedTensors = list[tuple[str, torch.Tensor]]

_LOCAL_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)
# What torch.compile, activation checkpoints and FSDP put into a name.
_WRAPPERS = re.compile(r"(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")


def _bare(named: Iterable[tuple[str, torch.Tensor]]) -> NamedTensors:
    return [(_WRAPPERS.sub("", name), tensor) for name, tensor in named]


def _members(container: object) -> Iterator[tuple[object, Any]]:
    if isinstance(container, Mapping):
        yield from container.items()
    elif isinstance(container, list | tuple):
        yield from enumerate(container)


class State:
    def __init__(
        self, call: object, models: Mapping[str, torch.nn.Module], inputs: Mapping[str, Input]
    ) -> None:
        self._call = call
        self._inputs = inputs
        # The engine holds the parameters of a family's own models.
        self._models = {name: unwrapped(model) for name, model in models.items() if name in inputs}
        self._takes_steps = _native.owns_steps()
        self.exists = bool(self._models) or isinstance(call, torch.nn.Module) or self._takes_steps
        _torch_optimizers.forget()

    def __call__(self) -> tuple[NamedTensors, NamedTensors, NamedTensors, list[str], NamedTensors]:
        """As the engine's State has them.

        A model's frozen parameters are equal everywhere and may be large, so they are left out
        unless they are split or the subject may move them, as it does a teacher's.
        """
        parameters: NamedTensors = []
        buffers: NamedTensors = []
        synced: NamedTensors = []
        for name, model in self._models.items():
            buffers += _bare(model.named_buffers(name))
            named = _bare(model.named_parameters(name))
            if self._inputs[name].layouts:
                parameters += named
            else:
                synced += (each for each in named if each[1].requires_grad or self._takes_steps)
        known = {id(tensor) for _, tensor in parameters + buffers + synced}
        for is_parameter, name, tensor in self._of_subject():
            if id(tensor) not in known:
                known.add(id(tensor))
                (parameters if is_parameter else buffers).append((name, tensor))
        names = {id(tensor): name for name, tensor in parameters + synced}
        optimizer = {
            f"{names[id(parameter)]}.{key}": value
            for parameter, key, value in _torch_optimizers.state_by_parameter()
            if id(parameter) in names
        }
        return parameters, buffers, synced, self._local_buffers, list(optimizer.items())

    def _of_subject(self) -> Iterator[tuple[bool, str, torch.Tensor]]:
        call = self._call
        if isinstance(call, torch.nn.Module):
            yield from self._of_module("", call)
        if not self._takes_steps or not hasattr(call, "__dict__"):
            return
        # A whole step may keep a model of its own, and averages of weights in a list or a dict.
        for name, value in vars(call).items():
            if isinstance(value, torch.nn.Module):
                yield from self._of_module(name, unwrapped(value))
            elif isinstance(value, torch.nn.Parameter):
                yield True, name, value
            elif not name.startswith(("_parameters", "_buffers")) and name in self._first_names:
                for key, member in _members(value):
                    if isinstance(member, torch.Tensor) and isinstance(key, str | int):
                        yield isinstance(member, torch.nn.Parameter), f"{name}.{key}", member

    @functools.cached_property
    def _first_names(self) -> set[str]:
        """The attributes that hold tensors from the start. A later list is mostly a log."""
        return {name for name, value in vars(self._call).items() if any(_members(value))}

    @staticmethod
    def _of_module(prefix: str, module: torch.nn.Module) -> Iterator[tuple[bool, str, Any]]:
        yield from ((True, *each) for each in module.named_parameters(prefix))
        yield from ((False, *each) for each in module.named_buffers(prefix))

    @functools.cached_property
    def _local_buffers(self) -> list[str]:
        """A plain batch norm keeps the statistics of its own rank's rows."""
        own = {"": self._call} if isinstance(self._call, torch.nn.Module) else {}
        return [
            name
            for prefix, model in {**own, **self._models}.items()
            for path, module in model.named_modules(prefix=prefix)
            if isinstance(module, _LOCAL_NORMS)
            for name, _ in _bare(module.named_buffers(path))
        ]
