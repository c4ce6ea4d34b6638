"""Matches the parameters of user code with what a case can give it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from rankcheck._errors import UsageError

RANK_FACTS = ("rank", "world_size", "rows", "shards", "dtype", "device")


@dataclass(frozen=True)
class Interface:
    """The names that a subject's family or inputs define."""

    inputs: list[str]
    dims: list[str]
    options: list[str]
    layer_arguments: list[str]
    has_modules: bool
    averaged: list[str]
    backward: bool


class Parameters:
    """The parameters of a function, a constructor or a method."""

    def __init__(self, what: str, function: Callable[..., Any], *, is_method: bool = False) -> None:
        self._what = what
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # A builtin may have no signature.
            self._signature = inspect.signature(lambda *_, **__: None)
        parameters = list(self._signature.parameters.values())
        if is_method and parameters and parameters[0].kind != inspect.Parameter.VAR_POSITIONAL:
            self._signature = self._signature.replace(parameters=parameters[1:])

    def names(self) -> list[str]:
        return list(self._signature.parameters)

    def among(self, names: Collection[str]) -> list[str]:
        return [name for name in self._signature.parameters if name in names]

    def takes_any_keyword(self) -> bool:
        return any(each.kind == each.VAR_KEYWORD for each in self._signature.parameters.values())

    def accepts(self, positional: Sequence[str], keywords: Collection[str]) -> bool:
        try:
            self._signature.bind(*positional, **dict.fromkeys(keywords))
        except TypeError:
            return False
        return True

    def require_inputs(
        self, inputs: Sequence[str], variants: Collection[str], extras: Collection[str] = ()
    ) -> None:
        keywords = [*variants, *extras]
        if self.accepts(inputs, keywords):
            return
        for name in variants:
            if not self.among([name]) and not self.takes_any_keyword():
                raise UsageError(
                    f"variants names {name}, but {self._what} has no such parameter; add it"
                )
        raise UsageError(
            f"{self._what} has the signature {self._plain()}, but is given the inputs "
            f"({', '.join(inputs)}) by position; write it as ({', '.join([*inputs, *keywords])})"
        )

    def require_only(self, available: Collection[str], given: Collection[str] = ()) -> None:
        """Require that it can be called with what it names of ``available``, and with ``given``."""
        if not self.accepts([], {*self.among(available), *given}):
            raise UsageError(
                f"{self._what} has the signature {self._plain()}, but can be given only "
                f"[{', '.join([*available, *given])}], by name; give its other parameters defaults"
            )

    def _plain(self) -> str:
        return f"({', '.join(self._signature.parameters)})"
