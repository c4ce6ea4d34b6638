"""Notices a target that asks for its rank as it is imported. Each rank must then import it anew."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import sys
from collections.abc import Iterator

from rankcheck import _environment
from rankcheck._libraries import is_foundation, is_library, package_of

_is_importing = False
_modules_before: set[str] = set()
# Once there are any, it holds for later targets too, since they may share the module that asked.
_askers: set[str] = set()


@contextlib.contextmanager
def noticing() -> Iterator[None]:
    """Around a target's import, which is told that it is the only rank."""
    global _is_importing
    if not _modules_before:
        _modules_before.update(sys.modules)
    _environment.watch()
    _is_importing, _environment.Watched.on_read = True, notice
    try:
        yield
    finally:
        _is_importing, _environment.Watched.on_read = False, None


def notice() -> bool:
    """Whether the caller acts for the module-level code of the user, and not of a library."""
    frame = inspect.currentframe() if _is_importing else None
    packages = set()
    while frame is not None:
        name = frame.f_globals.get("__name__", "")
        if not is_foundation(name):
            packages.add(package_of(name))
        if frame.f_code.co_name == "<module>":
            if is_library(name):
                return False
            _askers.update(packages)
            return True
        frame = frame.f_back
    return False


def was_noticed() -> bool:
    return bool(_askers)


def forget_imports() -> None:
    """Unloads the user's modules, and renews the libraries that they have told of a rank."""
    libraries = set(filter(is_library, _askers))
    loaded = [name for name in sys.modules if name not in _modules_before]
    stale = [name for name in loaded if package_of(name) in libraries or not is_library(name)]
    for name in stale:
        del sys.modules[name]
    for name in libraries:
        importlib.import_module(name)
