"""Tells whose a module is, which decides how much of its state a subject may depend on."""

from __future__ import annotations

import enum
import functools
import sys
import sysconfig
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeGuard, TypeVar

from rankcheck._scopes import is_installed

_Kind = TypeVar("_Kind")
# What runs the user's code. Their objects lead to everything in the process.
TOOLS = {"_pytest", "pytest", "pluggy", "xdist", "IPython", "ipykernel", "logging"}
_PLATFORM = {"torch", "numpy", "rankcheck", "pytest_rankcheck", *TOOLS}
CACHE: Any = type(functools.cache(len))


class Owner(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()  # It lies in site-packages.
    PLATFORM = enum.auto()  # Python, PyTorch and the tools. Only patches of these matter.


def is_a(value: object, kind: type[_Kind]) -> TypeGuard[_Kind]:
    """Not isinstance, which mocks deceive and which wakes lazy proxies."""
    return issubclass(type(value), kind)


def members_of(holder: Any) -> Mapping[str, Any]:
    """A holder is a class, or a module's namespace."""
    return vars(holder) if is_a(holder, type) else holder


def namespace_of(holder: Any) -> Any:
    if not is_a(holder, type):
        return holder
    module = sys.modules.get(holder.__module__)
    return vars(module) if is_a(module, ModuleType) else {"__name__": holder.__module__}


def owner_of(holder: Any) -> Owner:
    namespace = namespace_of(holder)
    return _owner(str(namespace.get("__name__")), str(namespace.get("__file__") or ""))


@functools.cache
def _owner(name: str, file: str) -> Owner:
    package = name.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and (
        not file or file.startswith(sysconfig.get_path("stdlib"))
    )
    if is_standard or package in _PLATFORM:
        return Owner.PLATFORM
    if not file:  # A namespace package, or a part of an extension.
        outermost = getattr(sys.modules.get(package), "__dict__", {})
        file = next(iter(outermost.get("__path__", ())), outermost.get("__file__") or "")
    return Owner.LIBRARY if is_installed(file) and name != "__main__" else Owner.USER


def is_tools(value: object) -> bool:
    return str(type(value).__module__).partition(".")[0] in TOOLS


def is_mock(value: object) -> bool:
    return any(each.__name__ == "NonCallableMock" for each in type(value).__mro__)


def is_users_code(value: Any) -> bool:
    """Found in another's module or class, such a value is a patch."""
    if type(value) is FunctionType:
        wrapped = vars(value).get("__wrapped__")
        is_wrapper = wrapped is not None and wrapped is not value
        return _is_users_source(value.__globals__) or (is_wrapper and is_users_code(wrapped))
    if type(value) in (MethodType, staticmethod, classmethod):
        return is_users_code(value.__func__)
    if type(value) in (functools.partial, functools.partialmethod):
        return is_users_code(value.func)
    if type(value) is property:
        return is_users_code(value.fget)
    kind = value if is_a(value, type) else type(value)
    return is_mock(value) or _is_users_source(namespace_of(kind))


def _is_users_source(namespace: dict[str, Any]) -> bool:
    """Not so for what exec() or Cython generates, such as the methods of a named tuple."""
    is_written = bool(namespace.get("__file__")) or namespace.get("__name__") == "__main__"
    return is_written and owner_of(namespace) is Owner.USER
