"""Builds and calls a Python subject or reference on one rank."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

import torch

from rankcheck import _models, _torch_hooks
from rankcheck._binding import RANK_FACTS, Interface, Parameters
from rankcheck._declaration import Declared
from rankcheck._errors import UsageError
from rankcheck._inputs import is_number
from rankcheck._native import Rank

NamedTensors = list[tuple[str, torch.Tensor]]
_LOCAL_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)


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
        available = [*RANK_FACTS, *self.interface.dims, *self.interface.options]
        constructor.require_only(available, variants)
        self.constructor_names = list({*constructor.among(available), *variants})
        # An option that the constructor has taken need not be a parameter of the call too.
        others = [
            name
            for name in self.call_inputs
            if name not in constructor.among(self.interface.options)
        ]
        if not call.among(set(self.call_inputs) - set(others)) and call.accepts(others, ()):
            self.call_inputs = others
        self._bind_call(call)

    def _bind_call(self, call: Parameters) -> None:
        variants = [name for name in self.variant if name not in self.constructor_names]
        shards = [] if "shards" in self.call_inputs else call.among(["shards"])
        call.require_inputs(self.call_inputs, variants, shards)
        self.call_names = variants + shards

    def plain_arguments(self, rank: Rank) -> dict[str, Any]:
        """The case's dims and options."""
        arguments: dict[str, Any] = {**rank.dims, **rank.options}
        for name, declared_input in self.declared.inputs.items():
            if declared_input.objects:
                arguments[name] = declared_input.objects.get(arguments[name], arguments[name])
        return arguments

    def build(self, rank: Rank) -> Instance:
        if self.declared.home is not None:
            self.declared.home.enter()
        arguments = self.plain_arguments(rank)
        in_ddp = not self.is_reference
        models = {}
        if self.interface.has_modules:
            models = _models.build_models(self.declared.inputs, rank, arguments, in_ddp=in_ddp)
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
            known = {**facts, **arguments, **self.variant}
            call = call(**{name: known[name] for name in self.constructor_names})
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
        declared_inputs = implementation.declared.inputs
        # The engine holds the parameters of a family's own models.
        self._models = {
            name: _models.unwrapped(model)
            for name, model in models.items()
            if name in declared_inputs
        }
        self.has_state = bool(self._models) or isinstance(call, torch.nn.Module)

    def step(self, rank: Rank) -> NamedTensors:
        implementation = self._implementation
        if isinstance(self._call, torch.nn.Module) and implementation.interface.layer_arguments:
            self._call.train(rank.training)
        inputs = {**self._arguments, **rank.tensors}
        keywords = {"shards": rank.shards, **implementation.variant}
        return _terms_of(
            self._call(
                *(inputs[name] for name in implementation.call_inputs),
                **{name: keywords[name] for name in implementation.call_names},
            )
        )

    backward = staticmethod(_torch_hooks.run_backward)

    def state(self) -> tuple[NamedTensors, NamedTensors, NamedTensors, list[str]]:
        """Its parameters, all buffers, its models' parameters, and the buffers that are local.

        Frozen ones of a model are left out: they are equal everywhere, and may be large.
        """
        parameters: NamedTensors = []
        buffers: NamedTensors = []
        synced: NamedTensors = []
        if isinstance(self._call, torch.nn.Module):
            parameters += self._call.named_parameters()
            buffers += self._call.named_buffers()
        for name, model in self._models.items():
            buffers += model.named_buffers(name)
            synced += (each for each in model.named_parameters(name) if each[1].requires_grad)
        return parameters, buffers, synced, self._local_buffers

    @functools.cached_property
    def _local_buffers(self) -> list[str]:
        """A plain batch norm keeps the statistics of its own rank's rows."""
        own = {"": self._call} if isinstance(self._call, torch.nn.Module) else {}
        return [
            name
            for prefix, model in {**own, **self._models}.items()
            for path, module in model.named_modules(prefix=prefix)
            if isinstance(module, _LOCAL_NORMS)
            for name, _ in module.named_buffers(path)
        ]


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
