"""In a fork of the calling process, drops what earlier work has left there by the way.

Above all, a cached ``get_rank()`` or a library's global groups would give every rank the caller's
answer. State counts as such if the code that fills it also asks about ranks. All other state is
taken to be there on purpose, and so is whatever is patched at present.
"""

from __future__ import annotations

import ast
import contextlib
import gc
import linecache
import queue
import re
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, ModuleType
from typing import Any

import torch

from rankcheck import _caller_private
from rankcheck._caller_owners import CACHE, Owner, is_a, owner_of
from rankcheck._caller_reach import (
    PLAIN,
    Reach,
    Slot,
    functions_of_libraries,
    instances_of,
    names_in,
    namespaces,
    operands,
    package_of,
    patched_slots,
)

LOCKS: tuple[Any, ...] = (type(threading.Lock()), type(threading.RLock()))
_ABOUT_RANKS = {
    *("get_rank", "get_world_size", "get_backend", "is_initialized", "WORLD"),
    *("init_process_group", "new_group", "new_subgroups", "init_device_mesh", "DeviceMesh"),
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
}
_NAMED_FOR_RANKS = re.compile(r"rank|world|group|mesh", re.IGNORECASE)
_SETS_DTYPE = re.compile(r"set_default_(dtype|tensor_type)\(")
_CALLS_FOLLOWED = 2  # Further down, most of a library logs something on rank 0.
_MOST_NAMES = 6
_kept: list[object] = []  # In a fork, a group's destructor would wait for its threads for ever.


def drop_leftovers(reach: Reach) -> list[str]:
    """Returns notes on what the subject might miss."""
    gc.unfreeze()  # Or what the caller has frozen could not be found.
    _forget_threads()
    _caller_private.forget_groups_and_compiled_code()
    notes = []
    dropped = {*_clear_caches(reach), *_reset_globals(reach), *_reset_accelerate(reach)}
    if names := sorted(dropped):
        listed = ", ".join(names[:_MOST_NAMES]) + (" and more" if names[_MOST_NAMES:] else "")
        notes.append(f"each rank began without this process's {listed}, which depend on the rank")
    if (dtype := torch.get_default_dtype()) is not torch.float32:
        if _sets_the_default_dtype(reach):
            notes.append(f"PyTorch's default dtype was {dtype}, as in this process")
        else:
            torch.set_default_dtype(torch.float32)
            notes.append(f"this process's default of {dtype} was undone, as other code had set it")
    return notes


def _forget_threads() -> None:
    """A fork has none of the threads that held these locks or served these pools."""
    while_alive = getattr(threading.current_thread(), "_tstate_lock", None)
    for each in instances_of(ThreadPoolExecutor, *LOCKS):
        if type(each) is ThreadPoolExecutor:
            idle = threading.Semaphore(0)
            vars(each).update(_threads=set(), _work_queue=queue.SimpleQueue(), _idle_semaphore=idle)
        elif each is not while_alive:
            each._at_fork_reinit()


def _clear_caches(reach: Reach) -> Iterator[str]:
    for each in instances_of(CACHE):
        function = getattr(each, "__wrapped__", None) if each.cache_info().currsize else None
        if is_a(function, FunctionType) and _asks_about_ranks(function):
            _kept.append(gc.get_referents(each))
            each.cache_clear()
            if id(each) in reach.objects:
                yield f"{function.__qualname__}()"


def _reset_globals(reach: Reach) -> Iterator[str]:
    fillers = [each for each in functions_of_libraries() if _fills_a_librarys_state(each, reach)]
    fillers += [each for each in reach.functions if _globals_set_by(each)]
    fillers = list(filter(_asks_about_ranks, fillers))
    patched = {each.key for each in patched_slots()} if fillers else set()
    for function in fillers:
        namespace = function.__globals__
        firsts = _first_values(function.__code__.co_filename)
        # With the setters that it calls, so that a module's state is undone as a whole.
        helpers = [each for each in _callees(function) if each.__globals__ is namespace]
        for name in {name for each in [function, *helpers] for name in _globals_set_by(each)}:
            slot = Slot(namespace, name)
            if name not in firsts or slot.key in patched:
                continue
            if type(slot.value) not in PLAIN or slot.value != firsts[name]:
                _kept.append(slot.value)
                slot.fill(firsts[name])
                if owner_of(namespace) is Owner.USER:
                    yield str(slot)
                elif package_of(namespace) in reach.libraries:
                    yield f"globals of {namespace['__name__']}"


def _fills_a_librarys_state(function: FunctionType, reach: Reach) -> bool:
    """What the subject calls inside a library is not known, so the globals' names count too."""
    names = _globals_set_by(function)
    is_called = function.__name__ in reach.names
    return bool(names) and (is_called or any(map(_NAMED_FOR_RANKS.search, names)))


def _globals_set_by(function: FunctionType) -> list[str]:
    return operands(function.__code__, "STORE_GLOBAL")


def _asks_about_ranks(function: FunctionType, depth: int = _CALLS_FOLLOWED) -> bool:
    if owner_of(function.__globals__) is Owner.PLATFORM:
        return function.__name__ in _ABOUT_RANKS
    return not _ABOUT_RANKS.isdisjoint(names_in(function.__code__)) or (
        depth > 0 and any(_asks_about_ranks(each, depth - 1) for each in _callees(function))
    )


def _callees(function: FunctionType) -> list[FunctionType]:
    """The functions that it names, in its own module or in one that it names."""
    names = names_in(function.__code__)
    named: list[Any] = [function.__globals__.get(name) for name in names]
    named += [vars(each).get(name) for each in named if is_a(each, ModuleType) for name in names]
    unwrapped = (each.__wrapped__ if type(each) is CACHE else each for each in named)
    return [each for each in unwrapped if is_a(each, FunctionType)]


def _first_values(file: str) -> dict[str, object]:
    """The literals that a file, or a notebook's cell, gives to its globals."""
    values: dict[str, object] = {}
    with contextlib.suppress(SyntaxError):
        for statement in ast.parse("".join(linecache.getlines(file))).body:
            match statement:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ):
                    with contextlib.suppress(ValueError, TypeError):
                        values.setdefault(name, ast.literal_eval(value))
    return values


def _reset_accelerate(reach: Reach) -> Iterator[str]:
    """Its state is a dict that all instances share. A subject that holds one has asked for it."""
    module = sys.modules.get("accelerate.state")
    if module is None:
        return
    kinds = module.PartialState, module.AcceleratorState, module.GradientState
    if not any(type(each) in kinds for each in reach.objects.values()):
        for kind in (each for each in kinds if each._shared_state):
            _kept.append(dict(kind._shared_state))
            kind._shared_state.clear()
            if "accelerate" in reach.libraries:
                yield kind.__name__


def _sets_the_default_dtype(reach: Reach) -> bool:
    """Whether the subject's own code does so, or a conftest.py, or a cell of its notebook."""
    files = {each.__code__.co_filename for each in reach.functions}
    for namespace in namespaces():
        if str(namespace.get("__name__")).endswith(("__main__", "conftest")):
            files.add(str(namespace.get("__file__")))
    # Such entries have no time of change, since they come from no file.
    files |= {file for file, entry in linecache.cache.items() if entry[1:2] == (None,)}
    return any(_SETS_DTYPE.search(line) for file in files for line in linecache.getlines(file))
