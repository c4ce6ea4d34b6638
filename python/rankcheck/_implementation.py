"""Builds and calls a Python subject or reference on one rank."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, cast

import torch
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

from rankcheck import _models, _torch_dtensors, _torch_hooks
from rankcheck._binding import RANK_FACTS, Interface, Parameters
from rankcheck._declaration import Declared
from rankcheck._errors import UsageError
from rankcheck._inputs import is_number
from rankcheck._native import Rank
from rankcheck._state import NamedTensors, State


class Implementation:
    """A function or class whose signatures fit its declaration."""

    def __init__(self, declared: Declared, interface: Interface, *, is_reference: bool) -> None:
        self.declared = declared
        self.interface = interface
        self.is_reference = is_reference
        self.callable: Any = cast(Any, declared.reference) if is_reference else declared.callable
        self.variant = {} if is_reference else declared.variant
        self.constructor_names: list[str] = []
        self.call_inputs = interface.inputs
        self.call_names: list[str] = []  # Passed by keyword.
        what = "the reference" if is_reference else "it"
        if isinstance(self.callable, torch.nn.Module):
            raise UsageError(
                f"{what} is a module instance, which all ranks would share; give its class, or a "
                "function that builds and calls it"
            )
        if interface.layer_arguments:
            Parameters(what, self.callable).require_inputs(interface.layer_arguments, self.variant)
        elif isinstance(self.callable, type):
            self._bind_class("the reference's" if is_reference else "its")
        else:
            self._bind_call(Parameters(what, self.callable))
        self.stateful = bool(interface.layer_arguments) or isinstance(self.callable, type)
        self.fixes_rows = not {"rows", "shards"}.isdisjoint(self.constructor_names)

    def _bind_class(self, whose: str) -> None:
        method = "forward" if issubclass(self.callable, torch.nn.Module) else "__call__"
        owners = [each for each in self.callable.__mro__ if method in vars(each)]
        if not owners or owners[0] is torch.nn.Module:
            raise UsageError(f"{whose} class has no {method} method; add one that takes the inputs")
        is_static = isinstance(vars(owners[0])[method], staticmethod | classmethod)
        call = Parameters(
            f"{whose} {method}", getattr(self.callable, method), is_method=not is_static
        )
        constructor = Parameters(f"{whose} constructor", self.callable)
        variants = [
            name
            for name in self.variant
            if constructor.among([name])
            or (constructor.takes_any_keyword() and not call.among([name]))
        ]
        modules = [name for name, each in self.declared.inputs.items() if each.factory is not None]
        available = [*RANK_FACTS, "mesh", *self.interface.dims, *self.interface.options, *modules]
        constructor.require_only(available, variants)
        self.constructor_names = list({*constructor.among(available), *variants})
        # An option or a model that the constructor has taken may be left out of the call.
        others = [
            name
            for name in self.call_inputs
            if name not in constructor.among([*self.interface.options, *modules])
        ]
        if not call.among(set(self.call_inputs) - set(others)) and call.accepts(others, ()):
            self.call_inputs = others
        self._bind_call(call)

    def _bind_call(self, call: Parameters) -> None:
        variants = [name for name in self.variant if name not in self.constructor_names]
        extras = call.among({"shards", "mesh"} - set(self.call_inputs))
        call.require_inputs(self.call_inputs, variants, extras)
        self.call_names = variants + extras

    def plain_arguments(self, rank: Rank) -> dict[str, Any]:
        """The case's dims and options."""
        arguments: dict[str, Any] = {**rank.dims, **rank.options}
        for name, declared_input in self.declared.inputs.items():
            if declared_input.objects:
                arguments[name] = declared_input.objects.get(arguments[name], arguments[name])
        return arguments

    def _needs_mesh(self, rank: Rank) -> bool:
        return "mesh" in self.constructor_names + self.call_names or any(
            (each.parallelize is not None and not rank.has_bare_models) or _models.names_mesh(each)
            for each in self.declared.inputs.values()
        )

    def build(self, rank: Rank) -> Instance:
        if self.declared.home is not None:
            self.declared.home.enter()
        arguments = self.plain_arguments(rank)
        in_ddp = not self.is_reference
        if self._needs_mesh(rank) and "mesh" not in arguments:
            arguments["mesh"] = _device_mesh(rank)
        models = {}
        if self.interface.has_modules:
            wrapping = self.interface.averaged if in_ddp else None
            models = _models.build_models(
                self.declared.inputs,
                rank,
                arguments,
                wrapping,
                calls_backward=self.interface.backward,
            )
        call = self.callable
        if self.interface.layer_arguments:
            arguments["group"] = (
                _torch_hooks.layer_group(rank.rank, rank.group_size) if in_ddp else None
            )
            call = call(
                *(arguments[name] for name in self.interface.layer_arguments), **self.variant
            )
            if not isinstance(call, torch.nn.Module):
                raise UsageError(f"it returns a {type(call).__name__}; return an nn.Module")
        elif self.stateful:
            facts = {name: getattr(rank, name) for name in RANK_FACTS}
            known = {**facts, **arguments, **models, **self.variant}
            call = call(**{name: known[name] for name in self.constructor_names})
            _models.refuse_if_sharded(models)
        if isinstance(call, torch.nn.Module):
            call.to(rank.device, rank.parameter_dtype)
        return Instance(self, call, {**arguments, **models}, models)


class Instance:
    """An implementation on one rank, for the length of one case."""

    def __init__(
        self,
        implementation: Implementation,
        call: Callable[..., Any],
        arguments: Mapping[str, Any],
        models: Mapping[str, torch.nn.Module],
    ) -> None:
        self._implementation = implementation
        self._call = call
        self._arguments = arguments
        self._models = models
        self.state = State(call, models, implementation.declared.inputs)
        self.has_state = self.state.exists

    def step(self, rank: Rank) -> NamedTensors:
        implementation = self._implementation
        if isinstance(self._call, torch.nn.Module) and implementation.interface.layer_arguments:
            self._call.train(rank.training)
        inputs = {**self._arguments, **rank.tensors}
        keywords = {"shards": rank.shards, "mesh": inputs.get("mesh"), **implementation.variant}
        try:
            result = self._call(
                *(inputs[name] for name in implementation.call_inputs),
                **{name: keywords[name] for name in implementation.call_names},
            )
        finally:
            _models.refuse_if_sharded(self._models)
        if implementation.declared.output is not None and _torch_dtensors.is_dtensor(result):
            result = result.to_local()
        return _terms_of(result)

    backward = staticmethod(_torch_hooks.run_backward)


def _device_mesh(rank: Rank) -> DeviceMesh:
    names, sizes = zip(*rank.mesh, strict=True)
    return init_device_mesh(rank.device.type, sizes, mesh_dim_names=names)


def subject_and_reference(
    declared: Declared, interface: Interface
) -> tuple[Implementation, Implementation | None]:
    try:
        _models.check_factories(declared.inputs, interface)
        subject = Implementation(declared, interface, is_reference=False)
        if declared.reference is None:
            return subject, None
        return subject, Implementation(declared, interface, is_reference=True)
    except UsageError as error:
        raise UsageError(f"{declared.name}: {error}") from None


def _terms_of(result: object) -> NamedTensors:
    if isinstance(result, torch.Tensor):
        return [("", result)]
    if isinstance(result, Mapping):
        terms = [(str(name), term) for name, term in result.items()]
    elif isinstance(result, tuple | list):
        names = getattr(result, "_fields", [f"loss[{index}]" for index in range(len(result))])
        terms = list(zip(names, result, strict=True))
    else:
        terms = [("", result)]
    return [(name, _as_tensor(term)) for name, term in terms if term is not None]


def _as_tensor(term: object) -> torch.Tensor:
    if isinstance(term, torch.Tensor):
        return term
    if is_number(term):
        return torch.tensor(term, dtype=torch.float64)
    raise UsageError(
        f"it returns a {type(term).__name__}; return a tensor, or a dict or tuple of them"
    )
