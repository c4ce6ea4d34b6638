"""Keeps apart the modules of targets whose folders hold different code under one name.

Python has one module for a name. Targets share a scope, and so import a library once, unless some
name means another file to each. Only one scope's modules are in sys.modules at a time.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from types import ModuleType

# The folders that a target would import from, if it were the only one.
_View = tuple[str, ...]


@dataclass(eq=False)
class Scope:
    path: list[str]
    views: set[_View] = field(default_factory=set)
    shelved: dict[str, ModuleType] = field(default_factory=dict)  # While another is current.


class Scopes:
    def __init__(self) -> None:
        self._first_path = list(sys.path)
        self._first_view = tuple(map(os.path.abspath, sys.path))
        self._first_modules = set(sys.modules)  # They are in use, and so cannot be swapped.
        self._own_folders = {os.getcwd()}  # Where modules are the user's, and not installed.
        self._contested: set[str] = set()
        self._current = Scope(list(sys.path))
        self._all = [self._current]

    def run_import(
        self, root: str | None, run: Callable[[], ModuleType]
    ) -> tuple[ModuleType, Scope]:
        """Import with ``root`` first on the path, in a scope where each name means what it should.

        ``run`` is called again in a new scope, if it adds a folder to the path that does not fit.
        """
        roots = () if root is None else (root,)
        fitting = (each for each in self._all if self._fits(roots + self._first_view, each))
        scope = next(fitting, None) or self._new_scope()
        while True:
            self.enter(scope)
            path, modules = list(sys.path), set(sys.modules)
            sys.path[:0] = roots
            failure = None
            try:
                module = run()
            except Exception as error:  # Perhaps because it was given another target's module.
                failure = error
            added = [os.path.abspath(each) for each in sys.path if each not in path]
            view = (*roots, *added, *self._first_view)
            self._own_folders.update(filter(self._is_own_folder, view))
            if self._fits(view, scope):
                break
            self._take_out(set(sys.modules) - modules)
            sys.path[:] = path
            scope = self._new_scope()
        scope.views.add(view)
        if failure is not None:
            raise failure
        return module, scope

    def enter(self, scope: Scope) -> None:
        if scope is self._current:
            return
        self._current.path = list(sys.path)
        self._current.shelved = self._take_out(set(sys.modules))
        sys.modules.update(scope.shelved)
        sys.path[:] = scope.path
        sys.path_importer_cache.clear()  # A relative entry may now mean another folder.
        self._current, scope.shelved = scope, {}

    def shelved_modules(self) -> Iterator[ModuleType]:
        return (module for scope in self._all for module in scope.shelved.values())

    def _new_scope(self) -> Scope:
        # A library that extends the path does so only once, since it is not imported again.
        vendored = [each for each in sys.path if is_installed(each)]
        self._all.append(Scope(list(dict.fromkeys(self._first_path + vendored))))
        return self._all[-1]

    def _is_own_folder(self, folder: str) -> bool:
        return folder not in self._first_view and not is_installed(folder)

    def _fits(self, view: _View, scope: Scope) -> bool:
        contested = {name for other in scope.views for name in self._differences(view, other)}
        self._contested |= contested
        return not contested

    def _differences(self, one: _View, other: _View) -> Iterator[str]:
        """The names that both can import, but from different files."""
        if one == other:
            return
        shared = len(self._first_view)
        folders = {*one[:-shared], *other[:-shared]}
        for name in {name for folder in folders for name in _names_in(folder)}:
            first, second = _source_of(name, one), _source_of(name, other)
            if first and second and first != second:
                yield name

    def _take_out(self, names: set[str]) -> dict[str, ModuleType]:
        """Remove from sys.modules those of the names that belong to the current scope alone."""
        own = {
            name
            for name in sys.modules.keys() - self._first_modules
            if name in self._contested
            or ("." not in name and _folders_of(sys.modules[name]) & self._own_folders)
        }
        return {name: sys.modules.pop(name) for name in names if name.partition(".")[0] in own}


def is_installed(folder: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(str(folder).split(os.sep))


def _names_in(folder: str) -> set[str]:
    """All that might be importable: any folder is a namespace package."""
    with contextlib.suppress(OSError):
        names = {inspect.getmodulename(each) or each for each in os.listdir(folder)}
        return {name for name in names if name.isidentifier() and not name.startswith("__")}
    return set()


def _source_of(name: str, view: _View) -> set[str]:
    spec = PathFinder.find_spec(name, view)
    if spec is None:
        return set()
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return set(map(os.path.realpath, places))


def _folders_of(module: object) -> set[str]:
    """The entries of the path that a top-level module came from."""
    # Not through getattr, which makes a lazy module import itself.
    spec = inspect.getattr_static(module, "__spec__", None)
    if spec is None:
        return set()
    places = spec.submodule_search_locations or [spec.origin or ""]
    return {os.path.dirname(os.path.abspath(each)) for each in places if os.sep in each}


_scopes: Scopes | None = None


def scopes() -> Scopes:
    """The process's own. They begin with the path and modules that there are at the first call."""
    global _scopes
    _scopes = _scopes or Scopes()
    return _scopes


def loaded_modules() -> list[ModuleType]:
    """Those of every scope."""
    return [*sys.modules.values(), *(_scopes.shelved_modules() if _scopes else ())]
