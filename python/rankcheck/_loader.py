"""Imports a target, and finds its subjects."""

import contextlib
import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from rankcheck._declaration import Declared, declared
from rankcheck._errors import UsageError, user_frames


def load(encoded_target: bytes) -> list[Declared]:
    """Return the subjects that a file or module declares, or imports by name."""
    target = os.fsdecode(encoded_target)
    try:
        # What it prints is not part of the report.
        with contextlib.redirect_stdout(sys.stderr):
            module = _import_file(Path(target)) if target.endswith(".py") else _import_name(target)
    except UsageError as error:
        frames = user_frames(error.__traceback__)
        place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        raise UsageError(f"{place}{error}") from None
    except (Exception, SystemExit) as error:
        lines = traceback.format_list(user_frames(error.__traceback__))
        lines += traceback.format_exception_only(error)
        raise UsageError(f"cannot import {target}; mend this:\n{''.join(lines).rstrip()}") from None
    members = {id(member) for member in vars(module).values()}
    return [
        each for each in declared if each.module == module.__name__ or id(each.callable) in members
    ]


def _import_name(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise UsageError(
        f"'{name}' is no built-in, file or importable module; rankcheck list shows the built-ins"
    )


def _import_file(path: Path) -> ModuleType:
    """Import it as a script would be, or as part of its package if it lies in one."""
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    sys.path.insert(0, str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if root != path.parent:
        return importlib.import_module(name)
    # Another module may have its name: an earlier target, or a library that it is named after.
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
