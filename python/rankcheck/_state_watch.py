"""Watches the state that some code can reach, to see whether running it changes any.

Reach follows the names in each function's code. Whatever is too large or too opaque to watch counts
as changed. State that is reached only by a computed name is missed, and the engine's runs in
processes are there to catch it.
"""

from __future__ import annotations

import collections
import contextlib
import datetime
import enum
import functools
import io
import logging
import numbers
import operator
import pathlib
import random
import re
import sys
import threading
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from rankcheck._libraries import is_foundation, package_of
from rankcheck._torch_hooks import defines_plain_values

# A look at this many values takes a tenth of a small case.
_MOST_VALUES = 20_000
_BYTES_LIKE_A_VALUE = 256

_STATELESS: tuple[type, ...] = (
    type(None),
    type(...),
    type(NotImplemented),
    str,
    bytes,
    range,
    slice,
    numbers.Number,
    enum.Enum,
    re.Pattern,
    pathlib.PurePath,
    datetime.timedelta,
    types.CodeType,
    types.GenericAlias,
    types.UnionType,
    np.generic,
    np.dtype,
    np.ufunc,
    torch.distributed.ProcessGroup,
    # What these keep does not come back into a result.
    logging.Logger,
    io.TextIOWrapper,
)
_OPAQUE = (threading.local, random.Random, torch.Generator)
_COLLECTIONS = (list, set, tuple, frozenset, collections.deque)
_CACHED_FUNCTION = type(functools.cache(len))
_WRAPPERS = (
    functools.partial,
    staticmethod,
    classmethod,
    property,
    types.MethodType,
    types.BuiltinMethodType,
)
_WRAPPED = ("__func__", "__self__", "__wrapped__", "fget", "fset", "func", "args", "keywords")


class _CannotWatch(Exception):
    pass


def _names_in(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _is_special(name: object) -> bool:
    """Python adds some by itself, such as a module's registry of warnings."""
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def _are_same(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def _contents(cell: types.CellType) -> list[object]:
    with contextlib.suppress(ValueError):
        return [cell.cell_contents]
    return []


def _numbers_of(array: Any) -> object:
    if isinstance(array, np.ndarray):
        return array.tobytes()
    dense = array.detach().contiguous().view(-1).view(torch.uint8)
    return dense.numpy().tobytes(), array.shape, array.grad is None if array.is_leaf else None


class StateWatch:
    def __init__(self, roots: Iterable[object]) -> None:
        self._namespaces: list[tuple[Mapping[str, Any], list[Any], dict[str, Any]]] = []
        self._holders: list[tuple[Callable[[], list[Any]], list[Any]]] = []  # Compared by identity.
        self._readings: list[tuple[Callable[[], object], object]] = []
        self._seen: dict[int, object] = {}
        self._budget = _MOST_VALUES
        self._pending = list(roots)
        self._has_changed = False
        try:
            while self._pending:
                self._visit(self._pending.pop())
        except Exception:  # An object may refuse any look at it, as a proxy does.
            self._has_changed = True

    def add_reading(self, read: Callable[[], object]) -> None:
        self._readings.append((read, read()))

    def reaches(self, module: object) -> bool:
        return self._has_changed or id(getattr(module, "__dict__", None)) in self._seen

    def has_changed(self) -> bool:
        self._has_changed = self._has_changed or not (
            all(self._is_unchanged(*each) for each in self._namespaces)
            and all(_are_same(read(), before) for read, before in self._holders)
            and all(read() == before for read, before in self._readings)
        )
        return self._has_changed

    @staticmethod
    def _is_unchanged(
        namespace: Mapping[str, Any], values: list[Any], plain: dict[str, Any]
    ) -> bool:
        if _are_same(list(namespace.values()), values):
            return True
        values[:] = namespace.values()
        now = [value for name, value in namespace.items() if not _is_special(name)]
        return _are_same(now, list(plain.values()))

    def _spend(self, values: int) -> None:
        self._budget -= values
        if self._budget < 0:
            raise _CannotWatch

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _watch_namespace(self, namespace: Mapping[str, Any]) -> dict[str, Any]:
        """Returns its ordinary members, the first time."""
        if not self._is_new(namespace):
            return {}
        self._spend(len(namespace) + 1)
        plain = {name: value for name, value in namespace.items() if not _is_special(name)}
        self._namespaces.append((namespace, list(namespace.values()), plain))
        return plain

    def _watch_and_follow(self, read: Callable[[], list[Any]]) -> None:
        held = read()
        self._spend(len(held) + 1)
        self._holders.append((read, held))
        self._pending += held

    def _visit(self, value: Any) -> None:
        if isinstance(value, _STATELESS) or type(value) is object or not self._is_new(value):
            return
        if isinstance(value, _OPAQUE):
            raise _CannotWatch
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.ModuleType):
            if not is_foundation(value.__name__):
                self._watch_namespace(vars(value))
                self._pending += (v for k, v in vars(value).items() if not _is_special(k))
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, torch.Tensor | np.ndarray):
            self._spend(50 + value.nbytes // _BYTES_LIKE_A_VALUE)
            self.add_reading(functools.partial(_numbers_of, value))
        else:
            self._visit_object(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        cells = function.__closure__ or ()
        if is_foundation(function.__globals__.get("__name__")):
            # It may be a decorator's wrapper around the user's.
            held = (each for cell in cells for each in _contents(cell))
            self._pending += (each for each in held if isinstance(each, types.FunctionType))
            self._pending.append(vars(function).get("__wrapped__"))
            return
        self._pending += self._watch_namespace(vars(function)).values()
        self._pending += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if cells:
            self._watch_and_follow(lambda: [each for cell in cells for each in _contents(cell)])
        names = _names_in(function.__code__)
        package = function.__globals__.get("__package__")
        # Its import statements name modules, which need not be among its globals.
        imported = [sys.modules.get(each) for name in names for each in (name, f"{package}.{name}")]
        self._follow_names(function.__globals__, imported, names)

    def _follow_names(self, start: dict[str, Any], reached: list[Any], names: set[str]) -> None:
        """In a module, only what the code names can matter."""
        namespaces, entered = [start], {id(start)}
        while namespaces:
            namespace = namespaces.pop()
            self._watch_namespace(namespace)
            reached += (
                namespace[name] for name in names & namespace.keys() if not _is_special(name)
            )
            while reached:
                value = reached.pop()
                if not isinstance(value, types.ModuleType):
                    self._pending.append(value)
                elif id(vars(value)) not in entered and not is_foundation(value.__name__):
                    entered.add(id(vars(value)))
                    namespaces.append(vars(value))

    def _visit_class(self, kind: type) -> None:
        if is_foundation(kind.__module__):
            return
        members = vars(kind)
        self._pending += self._watch_namespace(members).values()
        self._pending += [*filter(callable, members.values()), *kind.__bases__, type(kind)]

    def _visit_object(self, value: Any) -> None:
        kind = type(value)
        self._pending.append(kind)
        slots = [
            each
            for base in kind.__mro__
            if "__slots__" in vars(base)
            for each in vars(base).values()
            if isinstance(each, types.MemberDescriptorType)
        ]
        if isinstance(value, dict | types.MappingProxyType):
            self._watch_and_follow(lambda: [*value.keys(), *value.values()])
        elif isinstance(value, _COLLECTIONS):
            self._watch_and_follow(lambda: list(value))
        elif isinstance(value, _CACHED_FUNCTION):
            self.add_reading(lambda: value.cache_info().currsize)
            self._pending.append(value.__wrapped__)
        elif isinstance(value, _WRAPPERS):
            self._pending += (getattr(value, name, None) for name in _WRAPPED)
        elif _is_part_of_a_language(value):
            return
        elif not slots and not hasattr(value, "__dict__") and "__slots__" not in vars(kind):
            raise _CannotWatch
        if slots:
            self._watch_and_follow(lambda: [getattr(value, each.__name__, None) for each in slots])
        if hasattr(value, "__dict__") and not isinstance(value, types.MethodType):
            self._pending += self._watch_namespace(vars(value)).values()


def _is_part_of_a_language(value: object) -> bool:
    """Descriptors and annotations; and PyTorch's dtypes, devices, ops and scripted functions."""
    module = type(value).__module__
    if package_of(module) == "torch":
        return defines_plain_values(module)
    is_descriptor = hasattr(type(value), "__get__") and is_foundation(module)
    return module in ("typing", "_abc", "pybind11_builtins") or (
        is_descriptor and not hasattr(value, "__dict__")
    )
