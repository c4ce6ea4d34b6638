"""Module inputs: the user's models and the families' own, inside DistributedDataParallel."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from rankcheck._binding import Interface, Parameters
from rankcheck._errors import UsageError
from rankcheck._inputs import Input
from rankcheck._model_copies import new_model
from rankcheck._model_copies import unwrapped as unwrapped
from rankcheck._native import Model, Rank


class Tower(torch.nn.Module):
    """A family's model. Its parameters are the engine's own tensors, not copies."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._parameters.update(model.parameters)  # type: ignore[arg-type]

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self._model.forward(rows)


def _parameters_of(name: str, factory: Callable[..., Any]) -> Parameters:
    return Parameters(f'the factory of inputs["{name}"]', factory)


def check_factories(inputs: Mapping[str, Input], interface: Interface) -> None:
    for name, each in inputs.items():
        if each.factory is not None:
            _parameters_of(name, each.factory).require_only(interface.dims + interface.options)


def build_models(
    inputs: Mapping[str, Input], rank: Rank, arguments: Mapping[str, Any], *, in_ddp: bool
) -> dict[str, torch.nn.Module]:
    wrap = _in_ddp if in_ddp else lambda model, _options: model
    native = rank.models
    towers = {id(model): model for model in native.values()}
    wrapped = {key: wrap(Tower(model), {}) for key, model in towers.items()}
    models = {name: wrapped[id(model)] for name, model in native.items()}
    for index, (name, each) in enumerate(inputs.items()):
        if each.factory is not None:
            named = _parameters_of(name, each.factory).among(arguments)
            model = new_model(each.factory, index, tuple((key, arguments[key]) for key in named))
            # Through the case's dtype, so that a float64 reference has the same rounded weights.
            model = model.to(rank.case_dtype).to(rank.device, rank.dtype)
            models[name] = wrap(model, each.ddp_options)
    return models


def _in_ddp(model: torch.nn.Module, options: Mapping[str, Any]) -> torch.nn.Module:
    if not any(parameter.requires_grad for parameter in model.parameters()):
        return model  # DDP refuses a frozen model, such as a teacher.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Newer versions rename broadcast_buffers.
        try:
            return DistributedDataParallel(
                model, **{"broadcast_buffers": False, "init_sync": False, **options}
            )
        except (RuntimeError, TypeError, ValueError) as error:
            raise UsageError(f"rankcheck cannot put its model into DDP: {error}") from None
