"""Module inputs: the user's models and the families' own, inside DistributedDataParallel."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from rankcheck import _torch_dtensors, _torch_hooks
from rankcheck._binding import Interface, Parameters
from rankcheck._errors import UsageError
from rankcheck._inputs import Input
from rankcheck._model_copies import new_model
from rankcheck._model_copies import unwrapped as unwrapped
from rankcheck._native import Model, Rank

_LARGE_MODEL = 2_000_000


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
            _parameters_of(name, each.factory).require_only(
                [*interface.dims, *interface.options, "mesh"]
            )
        if each.parallelize is not None:
            what = f'the parallelize of inputs["{name}"]'
            Parameters(what, each.parallelize).require_inputs(["model", "mesh"], ())


def names_mesh(declared: Input) -> bool:
    return declared.factory is not None and bool(Parameters("", declared.factory).among(["mesh"]))


def build_models(
    inputs: Mapping[str, Input],
    rank: Rank,
    arguments: Mapping[str, Any],
    averaged: list[str] | None,
    *,
    calls_backward: bool,
) -> dict[str, torch.nn.Module]:
    """DDP works along the axes in ``averaged``. With None, there is no DDP."""

    def wrap(model: torch.nn.Module, options: Mapping[str, Any]) -> torch.nn.Module:
        if averaged is None:
            return model
        members = rank.ranks_along(averaged)
        if len(members) < rank.world_size:
            options = {"process_group": _torch_hooks.group_of(members), **options}
        # That saves a copy of the model on each rank. Code that handles .grad itself could tell.
        if not calls_backward and sum(each.numel() for each in model.parameters()) > _LARGE_MODEL:
            options = {"gradient_as_bucket_view": True, **options}
        return _in_ddp(model, options)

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
            if each.parallelize is not None and not rank.has_bare_models:
                model = _parallelized(each.parallelize(model, arguments["mesh"]), model)
            elif each.parallelize is None and not each.layouts:
                model = wrap(model, each.ddp_options)
            models[name] = model
    return models


def _parallelized(result: object, model: torch.nn.Module) -> torch.nn.Module:
    if result is None:  # It has worked in place.
        return model
    if not isinstance(result, torch.nn.Module):
        raise UsageError(f"its parallelize returns a {type(result).__name__}; return the model")
    return result


def refuse_if_sharded(models: Mapping[str, torch.nn.Module]) -> None:
    """DDP's reducer would go on with the parameters that have been replaced, and crash."""
    if not _torch_dtensors.have_been_made():
        return
    for model in models.values():
        if isinstance(model, DistributedDataParallel) and any(
            hasattr(module, "unshard") or any(map(_torch_dtensors.is_dtensor, module.parameters()))
            for module in model.modules()
        ):
            raise UsageError(
                "it shards a model that rankcheck has put into DDP. Move that into a function "
                "shard(model, mesh), and declare module(factory, parallelize=shard), with "
                'mesh=("dp",) or mesh=("dp", "tp")'
            )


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
