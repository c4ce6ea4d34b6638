"""Finds the user's code and the state that a subject may use, by following the names in its code.

It errs towards too much: a name counts for every module that is reached. It does not look into
the code of libraries.
"""

from __future__ import annotations

import dis
import functools
import gc
import io
import sys
import threading
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple

from rankcheck._caller_owners import (
    Owner,
    is_a,
    is_tools,
    is_users_code,
    members_of,
    namespace_of,
    owner_of,
)

PLAIN = {type(None), bool, int, float, complex, str, bytes}
_OPAQUE = (FrameType, GeneratorType, CodeType, threading.Thread, io.IOBase)


class Slot(NamedTuple):
    """A global, or an attribute of a class."""

    holder: Any  # A module's namespace, or a class.
    name: str

    @property
    def key(self) -> tuple[int, str]:
        return id(self.holder), self.name

    @property
    def is_filled(self) -> bool:
        return self.name in members_of(self.holder)

    @property
    def value(self) -> Any:
        return members_of(self.holder).get(self.name)

    def fill(self, value: object) -> None:
        if is_a(self.holder, type):
            setattr(self.holder, self.name, value)
        else:
            self.holder[self.name] = value

    def empty(self) -> None:
        if self.is_filled and is_a(self.holder, type):
            delattr(self.holder, self.name)
        elif self.is_filled:
            del self.holder[self.name]

    def __str__(self) -> str:
        inside = [self.holder.__qualname__] if is_a(self.holder, type) else []
        module = str(namespace_of(self.holder).get("__name__"))
        return ".".join([module, *inside, self.name]).removeprefix("__main__.")


class Reach:
    def __init__(self, root: object) -> None:
        self.objects: dict[int, Any] = {}
        self.functions: list[FunctionType] = []  # The user's.
        self.slots: dict[tuple[int, str], Slot] = {}
        self.names: set[str] = set()
        self.libraries: set[str] = set()  # The names of their outermost packages.
        self.imports: set[str] = set()  # Keys of sys.modules that its functions may import.
        self._modules: list[dict[str, Any]] = []
        self._pending = [root]
        self.extend([])

    def extend(self, slots: Iterable[Slot]) -> None:
        for each in slots:
            self._add(each)
        while self._pending:
            while self._pending:
                self._visit(self._pending.pop())
            for namespace in self._modules:
                self._look_up(namespace, self.names)

    def _add(self, slot: Slot) -> None:
        if slot.key not in self.slots:
            self.slots[slot.key] = slot
            self._pending.append(slot.value)

    def _look_up(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        for name in namespace.keys() & names:
            if not name.startswith("__") or name == "__version__":
                self._add(Slot(namespace, name))

    def _visit(self, value: Any) -> None:
        if type(value) is str and value.isidentifier():
            self.names.add(value)  # It may be for getattr().
        if type(value) in PLAIN or id(value) in self.objects:
            return
        self.objects[id(value)] = value
        if is_a(value, ModuleType):
            if self._owner_of(vars(value)) is not Owner.PLATFORM:
                self._modules.append(vars(value))
        elif is_a(value, FunctionType):
            self._visit_function(value)
        elif is_a(value, type):
            if self._owner_of(value) is Owner.USER:
                self._pending += [*value.__bases__, type(value)]
                for name in vars(value):
                    self._add(Slot(value, name))
        elif not (issubclass(type(value), _OPAQUE) or is_tools(value) or value is sys.modules):
            self._pending += [type(value), *gc.get_referents(value)]

    def _visit_function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        if self._owner_of(namespace) is not Owner.USER:
            self._pending += wrapped_by(function)
            return
        self.functions.append(function)
        names = names_in(function.__code__)
        self.names |= names
        self._pending += [function.__defaults__, function.__kwdefaults__, vars(function)]
        self._pending += closure_of(function)
        used = globals_in(function.__code__)
        self._look_up(namespace, _own_names(namespace) if {"globals", "eval"} & used else used)
        if "import_module" in names or operands(function.__code__, "IMPORT_NAME"):
            package = (namespace.get("__package__") or "").split(".")
            prefixes = [".".join(package[:end]) + "." for end in range(1, len(package) + 1)]
            spellings = {prefix + name for name in names for prefix in ["", *prefixes]}
            spellings |= {name.partition(".")[0] for name in names}
            self.imports |= spellings & sys.modules.keys()
            self._pending += [sys.modules[each] for each in self.imports]

    def _owner_of(self, holder: Any) -> Owner:
        if (owner := owner_of(holder)) is Owner.LIBRARY:
            self.libraries.add(package_of(holder))
        return owner


def package_of(holder: Any) -> str:
    return str(namespace_of(holder).get("__name__")).partition(".")[0]


@functools.cache
def names_in(code: CodeType) -> frozenset[str]:
    """Its globals and attributes, and the strings that might name one."""
    strings = (each for inner in _codes_in(code) for each in inner.co_consts if type(each) is str)
    return frozenset([*strings, *(name for inner in _codes_in(code) for name in inner.co_names)])


@functools.cache
def globals_in(code: CodeType) -> frozenset[str]:
    """Exactly those: ``self.model`` must not bring along a notebook's ``model`` on the GPU."""
    opnames = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")
    return frozenset(name for opname in opnames for name in operands(code, opname))


def operands(code: CodeType, opname: str) -> list[str]:
    return [
        each.argval
        for inner in _codes_in(code)
        if dis.opmap[opname] in inner.co_code[::2]  # Far faster than what follows.
        for each in dis.get_instructions(inner)
        if each.opname == opname
    ]


def closure_of(function: FunctionType) -> list[Any]:
    return gc.get_referents(*function.__closure__ or ())


def wrapped_by(function: FunctionType) -> list[Any]:
    """A library's function may be a decorator's wrapper of the user's."""
    return [vars(function).get("__wrapped__"), *filter(is_users_code, closure_of(function))]


def instances_of(*kinds: Any) -> list[Any]:
    """Of exactly these classes. Unlike a loop over all objects, it copies no page of a fork."""
    return [each for each in gc.get_referrers(*kinds) if type(each) in kinds]


def functions_of_libraries() -> Iterator[FunctionType]:
    for namespace in namespaces():
        if owner_of(namespace) is Owner.LIBRARY:
            functions = [each for each in namespace.values() if type(each) is FunctionType]
            yield from (each for each in functions if each.__globals__ is namespace)


def namespaces() -> list[dict[str, Any]]:
    """Of all modules. vars() would wake a lazy one."""
    modules = [each for each in sys.modules.values() if is_a(each, ModuleType)]
    return [object.__getattribute__(each, "__dict__") for each in modules]


def patched_slots() -> Iterator[Slot]:
    """What pytest's monkeypatch and mock.patch have replaced at present."""
    patches = []
    if pytest := sys.modules.get("pytest"):
        patches += [one[:2] for each in instances_of(pytest.MonkeyPatch) for one in each._setattr]
    if mock := sys.modules.get("unittest.mock"):
        active = [each for each in instances_of(mock._patch) if hasattr(each, "target")]
        patches += [(each.target, each.attribute) for each in active]
    for target, name in patches:
        if is_a(target, ModuleType) or is_a(target, type):
            yield Slot(target if is_a(target, type) else vars(target), name)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _codes_in(each)


def _own_names(namespace: dict[str, Any]) -> list[str]:
    """Without IPython's history, and the other things that it has put there."""
    shell = getattr(namespace.get("get_ipython"), "__self__", None)
    return [name for name in namespace if name not in getattr(shell, "user_ns_hidden", ())]
