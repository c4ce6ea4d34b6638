"""What the engine asks of a Python subject outside its runs. See harness/plan/runtime.h."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch

from rankcheck import (
    _debugger,
    _loader,
    _random_state,
    _rank_import,
    _script,
    _stand_in,
    _stand_in_libraries,
    _torch_hooks,
)
from rankcheck._declaration import Declared
from rankcheck._environment import Watched
from rankcheck._errors import UsageError
from rankcheck._excerpt import NoSource
from rankcheck._implementation import Implementation, Instance
from rankcheck._libraries import is_foundation, is_library
from rankcheck._native import Rank
from rankcheck._state_watch import StateWatch


def _target_for_each_rank(declared: Declared) -> str | None:
    return None if declared.home is None else declared.home.target_for_each_rank


class Runtime:
    def __init__(self, declared: Declared) -> None:
        self._declared = declared
        self._watch: StateWatch | None = None
        self._modules: set[str] = set()
        self._has_new_code = False
        self._has_drawn: Callable[[], bool] = bool

    def watch_state(self) -> bool:
        declared = self._declared
        if declared.home is not None:
            declared.home.enter()
        if _target_for_each_rank(declared) is not None:
            _rank_import.forget_imports()
        else:
            self._watch = self._new_watch()
            self._watch.add_reading(torch.get_default_dtype)
            self._watch.add_reading(_torch_hooks.compiled_frames)
            self._watch.add_reading(lambda: Watched.changes)
        self._has_drawn = _random_state.watch()
        self._modules = set(sys.modules)
        return not self.has_kept_state()

    def _new_watch(self) -> StateWatch:
        declared = self._declared
        roots = [declared.callable, declared.reference, *declared.variant.values()]
        for each in declared.inputs.values():
            roots += [each.factory, each.parallelize, *each.objects.values()]
        return StateWatch(roots)

    def has_kept_state(self) -> bool:
        if self._watch is None or self._has_new_code or self._watch.has_changed():
            return True
        if self._has_drawn():
            return True
        # What a module that came later holds was never noted. PyTorch's own imports are unreached.
        if late := [sys.modules[name] for name in self._new_modules() if not is_foundation(name)]:
            self._has_new_code = any(map(self._new_watch().reaches, late))
        return self._has_new_code

    def take_late_imports(self) -> set[str]:
        new = self._new_modules()
        self._modules |= new
        return set(filter(is_library, new))

    def _new_modules(self) -> set[str]:
        return set() if len(sys.modules) == len(self._modules) else set(sys.modules) - self._modules

    def import_ahead(self, modules: list[str]) -> None:
        for name in modules:
            # A rank that needs it will import it again, and show the error as its own.
            with contextlib.suppress(Exception), contextlib.redirect_stdout(sys.stderr):
                importlib.import_module(name)
        self._modules = set(sys.modules)

    def debug(self, rank: int | None, at_start: bool, at_error: bool, file: str, line: int) -> None:
        start = self._declared.callable if at_start else None
        _debugger.arm(_debugger.Request(rank, start, at_error, (file, line) if file else None))


class Hosted:
    """A subject or a reference, as the process that runs it must have it."""

    def __init__(self, implementation: Implementation) -> None:
        self._first = implementation
        self._target = _target_for_each_rank(implementation.declared)

    @functools.cached_property
    def _own(self) -> Implementation:
        first = self._first
        if self._target is None:
            return first
        for each in _loader.load_for_rank(self._target):
            if isinstance(each, Declared) and each.name == first.declared.name:
                return Implementation(each, first.interface, is_reference=first.is_reference)
        raise UsageError("its module declares it on some ranks only; declare it on all")

    def build(self, rank: Rank) -> Instance:
        return self._own.build(rank)

    def write_script(self, reproduction: str, has_stand_in: bool) -> Any:
        if self._target is not None:
            raise NoSource("its module asks for the rank as it is imported")
        script = _script.write(self._first, reproduction)
        preamble = (
            _stand_in.script_preamble() if has_stand_in else _stand_in_libraries.script_lines()
        )
        return script.replace("import torch\n\n", f"import torch\n\n{preamble}", 1)
