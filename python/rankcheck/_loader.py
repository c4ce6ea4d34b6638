"""Imports a target, and finds its subjects."""

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from rankcheck import _mistakes, _rank_import, _stand_in, _torch_calls, _torch_hooks
from rankcheck._declaration import Declared, Misdeclared, declarations, forget
from rankcheck._errors import UsageError, user_frames
from rankcheck._exits import staying_alive
from rankcheck._home import Home, working_in
from rankcheck._scopes import scopes


def load(encoded_target: bytes) -> list[Declared | Misdeclared]:
    """Return the subjects that a file or module declares, or imports by name."""
    target = os.fsdecode(encoded_target)
    try:
        with (
            contextlib.redirect_stdout(sys.stderr),  # What it prints is not part of the report.
            working_in(os.curdir),
            staying_alive(target),
            _mistakes.kept(),
            _as_lone_rank(),
        ):
            module, home = _import(target)
    except UsageError as error:
        frames = user_frames(error.__traceback__)
        place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        raise UsageError(f"{place}{error}") from None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if reason := _stand_in.cannot_run_here(error):
            raise UsageError(f"{target} cannot be checked here: {reason}") from None
        lines = traceback.format_list(user_frames(error.__traceback__))
        lines += traceback.format_exception_only(error)
        raise UsageError(f"cannot import {target}; mend this:\n{''.join(lines).rstrip()}") from None
    if _rank_import.was_noticed():
        home = replace(home, target_for_each_rank=target)
    return _declared_in(module, home)


@functools.cache
def load_for_rank(target: str) -> list[Declared | Misdeclared]:
    """Within a rank's run, in its own process. As under torchrun, it has yet to join the world."""
    _torch_hooks.leave_world()
    try:
        with _mistakes.kept():
            return _declared_in(*_import(target))
    finally:
        _torch_hooks.join_world()


@contextlib.contextmanager
def _as_lone_rank() -> Iterator[None]:
    _torch_calls.install()
    try:
        with _rank_import.noticing(), _stand_in.importing():
            yield
    finally:
        _torch_calls.end_import()


def _declared_in(module: ModuleType, home: Home) -> list[Declared | Misdeclared]:
    members = {id(member) for member in vars(module).values()}
    return [
        replace(each, home=home) if isinstance(each, Declared) else each
        for each in declarations
        if each.namespace is vars(module) or id(each.callable) in members
    ]


def _import(target: str) -> tuple[ModuleType, Home]:
    folder = os.getcwd()
    path = Path(target).absolute()
    root = _root_of(path) if target.endswith(".py") else None
    known = len(declarations)

    def attempt() -> ModuleType:
        # What an earlier attempt did is undone, with the modules that it imported.
        os.chdir(folder)
        forget([each for each in declarations[known:] if not _is_loaded(each.namespace)])
        return _import_name(target) if root is None else _import_file(path, root)

    module, scope = scopes().run_import(None if root is None else str(root), attempt)
    return module, Home(os.getcwd(), scope)


def _is_loaded(namespace: dict[str, object]) -> bool:
    return getattr(sys.modules.get(str(namespace.get("__name__"))), "__dict__", None) is namespace


def _import_name(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise UsageError(
        f"'{name}' is no built-in, file or importable module; rankcheck list shows the built-ins"
    )


def _root_of(path: Path) -> Path:
    """The folder that holds the file, or its outermost package."""
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    return root


def _import_file(path: Path, root: Path) -> ModuleType:
    """Import it as a script would be, or as part of its package if it lies in one."""
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if root != path.parent:
        module = importlib.import_module(name)
        if not path.samefile(module.__file__ or os.curdir):
            raise UsageError(
                f"cannot import {path}, since {name} is {module.__file__}; rename its package"
            )
        return module
    # It may be named after a library.
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
