"""Pickles what another interpreter cannot import: closures, a notebook's classes, mocks.

Unlike cloudpickle's, a function that comes by value shares its globals with the rest of its module.
"""

from __future__ import annotations

import enum
import functools
import importlib
import importlib.util
import inspect
import io
import marshal
import os
import pickle
import pkgutil
import sys
import threading
import types
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from rankcheck import _caller_private
from rankcheck._caller_leftovers import LOCKS
from rankcheck._caller_owners import CACHE, Owner, is_a, is_mock, namespace_of, owner_of
from rankcheck._caller_reach import Slot, globals_in

_Reduced = tuple[Any, ...]
_MADE_WITH_A_CLASS = {"__dict__", "__weakref__", "__slots__", "_abc_impl", "_backward_cls"}
_HEAP_TYPE = 1 << 9  # The flag of a class that Python code can make.


class Call:
    """Is loaded as the result of a call in the other interpreter."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> _Reduced:
        return self._reduced


class Packer:
    def __init__(self, *, imports_users_modules: bool) -> None:
        self.known: dict[int, Call] = {}  # By id, the objects that the other interpreter has too.
        self._imports_users_modules = imports_users_modules

    def dumps(self, value: object) -> bytes:
        stream = io.BytesIO()
        _Pickler(stream, self).dump(value)
        return stream.getvalue()

    def is_imported(self, holder: Any) -> bool:
        """Whether the other interpreter gets this class or namespace by importing its module."""
        if is_a(holder, type) and not is_named(holder):
            return False
        namespace = namespace_of(holder)
        if owner_of(namespace) is not Owner.USER:
            return True
        name, spec, file = map(namespace.get, ("__name__", "__spec__", "__file__"))
        is_loaded = getattr(sys.modules.get(name), "__dict__", None) is namespace
        if not is_loaded or spec is None or name == "__main__":
            return False
        if file is not None and not file.endswith(".py"):
            return True  # An extension cannot be sent.
        is_running = getattr(spec, "_initializing", False)  # Its import would check again.
        return self._imports_users_modules and not is_running and os.path.exists(file or os.curdir)

    def address_of(self, holder: Any) -> object:
        """What is loaded as this class or namespace."""
        return holder if is_a(holder, type) else Call(vars, Call(*self.module_of(holder)))

    def module_of(self, namespace: dict[str, Any]) -> _Reduced:
        name = str(namespace.get("__name__"))
        if self.is_imported(namespace):
            return _imported, name, namespace.get("__file__") if name in sys.modules else None
        basics = {key: namespace[key] for key in ("__file__", "__package__") if key in namespace}
        if "__path__" in namespace:
            basics["__path__"] = list(namespace["__path__"])
        is_loaded = getattr(sys.modules.get(name), "__dict__", None) is namespace
        return _blank_module, id(namespace), name, basics, is_loaded


def loads(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


def is_named(kind: type) -> bool:
    """Whether its module has it under its name. A library's class may have been patched away."""
    found: object = sys.modules.get(kind.__module__)
    for name in kind.__qualname__.split("."):
        found = inspect.getattr_static(found, name, None)
    return found is kind or (found is not None and owner_of(kind) is not Owner.USER)


def is_carried(slot: Slot) -> bool:
    """Not so for the members that making a class makes again."""
    is_made = slot.name in _MADE_WITH_A_CLASS or is_a(slot.value, types.MemberDescriptorType)
    return not (is_made and is_a(slot.holder, type))


def singleton_in(cache: Any) -> list[object]:
    """The one object of a cached function such as ``settings()``, which may have been edited."""
    function = cache.__wrapped__
    if not is_a(function, types.FunctionType) or owner_of(function.__globals__) is not Owner.USER:
        return []
    has_one = cache.cache_info().currsize == 1 and not inspect.signature(function).parameters
    return [cache()] if has_one else []


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, loaded: object) -> object:
        return loaded


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, packer: Packer) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._packer = packer

    def persistent_id(self, value: object) -> object:
        return self._packer.known.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        is_function = type(value) is types.FunctionType
        may_be_compiled = is_function or is_a(value, torch.nn.Module)
        if may_be_compiled and (compiled := _caller_private.compiled_from(value)):
            return functools.partial(torch.compile, **compiled[1]), (compiled[0],)
        if is_function:
            return self._function(value)
        if is_a(value, type):
            return self._class(value)
        if is_a(value, types.ModuleType):
            make, *arguments = self._packer.module_of(vars(value))
            return make, tuple(arguments)
        if is_mock(value):
            return _mock(value)
        if is_a(value, torch.Tensor) and value.device.type not in ("cpu", "meta"):
            raise pickle.PicklingError(f"it holds a tensor on {value.device}")
        if is_a(value, dist.ProcessGroup):
            return type(None), ()  # The world, as it is when a file is imported.
        if type(value) in _REDUCERS:
            return _REDUCERS[type(value)](value)
        return _constant(value) or NotImplemented

    def _function(self, function: types.FunctionType) -> Any:
        namespace, home = function.__globals__, sys.modules.get(function.__module__)
        path = function.__qualname__.split(".")
        found: object = functools.reduce(
            lambda holder, name: getattr(holder, name, None), path, home
        )
        if found is function and Owner.USER not in (owner_of(namespace), owner_of(vars(home))):
            return NotImplemented
        names = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__")
        state = {name: getattr(function, name) for name in names}
        state["__dict__"] = {k: each for k, each in vars(function).items() if k != "pytestmark"}
        # Loading may call it, as a __new__ or a __setstate__, before the slots are filled.
        used = set() if self._packer.is_imported(namespace) else globals_in(function.__code__)
        own = {name: namespace[name] for name in namespace.keys() & used}
        arguments = function.__code__, self._packer.address_of(namespace), function.__closure__
        return _function, arguments, (state, own), None, None, _finish_function

    def _class(self, kind: Any) -> Any:
        if not kind.__flags__ & _HEAP_TYPE or owner_of(kind) is Owner.PLATFORM:
            names = [name for name, each in vars(types).items() if each is kind]
            if names:
                return getattr, (types, names[0])
        if self._packer.is_imported(kind):
            if owner_of(kind) is Owner.PLATFORM:
                return NotImplemented
            module = Call(*self._packer.module_of(namespace_of(kind)))
            return functools.reduce, (getattr, kind.__qualname__.split("."), module)
        if not kind.__flags__ & _HEAP_TYPE:
            return NotImplemented
        members = vars(kind)
        body = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
        body |= {name: members[name] for name in ("__slots__", "__orig_bases__") if name in members}
        state = {name: each for name, each in members.items() if is_carried(Slot(kind, name))}
        if issubclass(kind, enum.Enum):
            body |= {name: each.value for name, each in kind.__members__.items()}
            body |= {name: state[name] for name in ("__init__",) if name in state}
            state = {
                name: each
                for name, each in state.items()
                if name not in body and (not name.startswith("_") or inspect.isfunction(each))
            }
        return _filled(_class, (type(kind), kind.__name__, kind.__bases__, body), state)


def _filled(make: Callable[..., Any], arguments: _Reduced, state: dict[str, Any]) -> _Reduced:
    """Attributes are set after the object is made, so they may refer to it."""
    return make, arguments, state, None, None, _set_attributes


def _constant(value: object) -> _Reduced | None:
    """The standard library's own objects: sys.stdout, or a marker such as dataclasses.MISSING."""
    home = str(type(value).__module__)
    if home != "builtins" and home.partition(".")[0] in sys.stdlib_module_names:
        for name, each in getattr(sys.modules.get(home), "__dict__", {}).items():
            if each is value:
                return getattr, (sys.modules[home], name)
    streams = [name for name in ("stdout", "stderr") if value is getattr(sys, name)]
    return (getattr, (sys, streams[0])) if streams else None


def _mock(mock: Any) -> _Reduced:
    kind = next(each for each in type(mock).__mro__[1:] if each.__module__.endswith("mock"))
    members = vars(mock)
    state = {name: each for name, each in members.items() if not name.startswith("_")}
    state |= {name: each for name, each in members["_mock_children"].items() if is_mock(each)}
    state.pop("method_calls", None)
    for name in ("side_effect", "return_value"):  # With autospec, a function holds these.
        is_delegated = members.get("_mock_delegate") is not None
        state[name] = getattr(mock, name) if is_delegated else members.get(f"_mock_{name}")
    make = functools.partial(kind, wraps=members["_mock_wraps"], spec=members["_mock_methods"])
    return _filled(make, (), state)


def _cell(cell: types.CellType) -> _Reduced:
    try:
        return _filled(types.CellType, (), {"cell_contents": cell.cell_contents})
    except ValueError:  # It is empty.
        return types.CellType, ()


_REDUCERS: dict[Any, Callable[[Any], _Reduced]] = {
    types.CodeType: lambda code: (marshal.loads, (marshal.dumps(code),)),
    types.CellType: _cell,
    types.MethodType: lambda each: (types.MethodType, (each.__func__, each.__self__)),
    types.MappingProxyType: lambda each: (types.MappingProxyType, (dict(each),)),
    staticmethod: lambda each: (staticmethod, (each.__func__,)),
    classmethod: lambda each: (classmethod, (each.__func__,)),
    property: lambda each: (property, (each.fget, each.fset, each.fdel)),
    functools.cached_property: lambda each: _filled(type(each), (each.func,), vars(each)),
    CACHE: lambda each: (_cache, (each.__wrapped__, each.cache_parameters(), singleton_in(each))),
    TypeVar: lambda each: (TypeVar, (each.__name__,)),
    weakref.ref: lambda each: (weakref.ref, (each(),)),
    LOCKS[0]: lambda _: (threading.Lock, ()),
    LOCKS[1]: lambda _: (threading.RLock, ()),
    threading.local: lambda each: _filled(threading.local, (), vars(each)),
    ThreadPoolExecutor: lambda each: (ThreadPoolExecutor, (each._max_workers,)),
}

# The rest runs in the other interpreter, as the pickle is loaded.

_blank_modules: dict[int, types.ModuleType] = {}


def _imported(name: str, file: str | None) -> Any:
    if file is None:
        return pkgutil.resolve_name(name)  # It also finds such as torch.ops.aten.
    try:
        spec = None if name in sys.modules else importlib.util.find_spec(name)
    except ImportError:
        spec = None
    if name in sys.modules or (spec is not None and spec.origin == file):
        return importlib.import_module(name)
    # pytest and importlib load modules that the path does not lead to.
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{name} cannot be imported from {file}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _blank_module(key: int, name: str, basics: dict[str, Any], is_loaded: bool) -> object:
    if key not in _blank_modules:
        blank = _blank_modules[key] = types.ModuleType(name)
        vars(blank).update(basics, __builtins__=__builtins__)
        if is_loaded:
            sys.modules[name] = blank
    return _blank_modules[key]


def _set_attributes(holder: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(holder, name, value)


def _function(code: types.CodeType, namespace: dict[str, Any], closure: Any) -> object:
    return types.FunctionType(code, namespace, closure=closure)


def _finish_function(function: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    _set_attributes(function, state[0])
    function.__globals__.update(state[1])


def _class(meta: type, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    def fill(namespace: dict[str, Any]) -> None:
        for key, value in body.items():  # An enum's namespace watches each assignment.
            namespace[key] = value

    return types.new_class(name, bases, {"metaclass": meta}, fill)


def _cache(wrapped: Any, parameters: dict[str, Any], singleton: list[object]) -> object:
    @functools.wraps(wrapped)
    def first_the_singleton() -> object:
        return singleton.pop() if singleton else wrapped()

    return functools.lru_cache(**parameters)(first_the_singleton if singleton else wrapped)
