"""Makes a call in a fresh interpreter, with the globals and the patches that it has here.

That interpreter imports what it can. Of the slots that the call reaches, those that differ there
are then sent by value.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from types import BuiltinFunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

import torch

from rankcheck import _caller_private, _mistakes
from rankcheck._caller_child import ChildDied, child, receive, serve
from rankcheck._caller_digest import digest_of
from rankcheck._caller_owners import (
    TOOLS,
    Owner,
    is_a,
    is_mock,
    is_users_code,
    members_of,
    owner_of,
)
from rankcheck._caller_pickler import Call, Packer, is_carried, loads
from rankcheck._caller_reach import (
    PLAIN,
    Reach,
    Slot,
    functions_of_libraries,
    namespaces,
    operands,
    package_of,
    patched_slots,
)

_Answer = TypeVar("_Answer")
_START = """\
import gc, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)  # An interrupted import would print a traceback.
gc.disable()
descriptor, sys.path[:] = int(sys.argv[1]), sys.argv[2:]
from rankcheck._caller_handover import _take_over
_take_over(descriptor)"""


class CannotHandOver(Exception):
    """The message completes "A fresh process cannot have the subject, since ..."."""


def call_afresh(call: Callable[[], _Answer]) -> _Answer:
    reach = Reach(call)
    patches = [each for each in patched_slots() if _is_handed_over(each.holder)]
    reach.extend([*patches, *_patches_by_hand(), *_hooks_of_all_modules()])
    reach.extend([*_settings_of_libraries(reach), *_names_of_reached_code(reach)])
    reasons = []
    # A module's import may not bear repeating, or may itself run backward().
    for imports_users_modules in (True, False):
        try:
            return _attempt(call, reach, Packer(imports_users_modules=imports_users_modules))
        except (CannotHandOver, ChildDied, ConnectionError) as error:
            reasons.append(str(error))
    raise CannotHandOver("; and without importing your modules, ".join(dict.fromkeys(reasons)))


def _is_handed_over(holder: Any) -> bool:
    return package_of(holder) not in ("sys", *TOOLS)


def _patches_by_hand() -> Iterator[Slot]:
    """The user's code in the modules and classes of others."""
    for namespace in namespaces():
        if owner_of(namespace) is Owner.USER or not _is_handed_over(namespace):
            continue
        classes = [each for each in namespace.values() if is_a(each, type)]
        own = [each for each in classes if each.__module__ == namespace.get("__name__")]
        # Libraries put mocks in the place of what is not installed.
        has_own_mocks = owner_of(namespace) is Owner.LIBRARY
        for holder in [namespace, *own]:
            for name, value in list(members_of(holder).items()):
                is_code = callable(value) or type(value) in (property, classmethod)
                if not is_code or name == "_":  # That is a console's last result.
                    continue
                if is_users_code(value) and not (has_own_mocks and is_mock(value)):
                    yield Slot(holder, name)


def _hooks_of_all_modules() -> list[Slot]:
    namespace, names = _caller_private.tables_of_module_hooks()
    return [Slot(namespace, name) for name in names]


def _settings_of_libraries(reach: Reach) -> Iterator[Slot]:
    """What a function such as ``set_precision(value)`` stores, if that is only plain values."""
    for each in functions_of_libraries():
        if each.__code__.co_argcount and package_of(each.__globals__) in reach.libraries:
            names = operands(each.__code__, "STORE_GLOBAL")
            slots = [Slot(each.__globals__, name) for name in names]
            if all(type(slot.value) in PLAIN for slot in slots):
                yield from slots


def _names_of_reached_code(reach: Reach) -> Iterator[Slot]:
    """A finding's script needs these. Importing the user's modules may also register something."""
    for namespace in {id(each.__globals__): each.__globals__ for each in reach.functions}.values():
        for name, value in namespace.items():
            is_module = is_a(value, ModuleType) and owner_of(vars(value)) is Owner.USER
            if is_module or (callable(value) and id(value) in reach.objects):
                yield Slot(namespace, name)


def _attempt(call: Callable[[], _Answer], reach: Reach, packer: Packer) -> _Answer:
    slots = list(filter(is_carried, reach.slots.values()))
    compared = [each for each in slots if packer.is_imported(each.holder)]
    # A class that is sent takes its members along.
    sent = [s for s in slots if not packer.is_imported(s.holder) and not is_a(s.holder, type)]

    def address_of(slot: Slot) -> Call:
        return Call(Slot, packer.address_of(slot.holder), slot.name)

    with child(_start_interpreter) as connection:
        connection.send(sys.argv)
        connection.send_bytes(packer.dumps(list(map(address_of, compared))))
        for slot, digest in zip(compared, _reply(connection), strict=True):
            if digest != _digest_in(slot):
                sent.append(slot)
            elif not _goes_by_name(slot.value, packer):
                packer.known[id(slot.value)] = Call(getattr, address_of(slot), "value")
        values = [(address_of(each), each.is_filled, each.value) for each in sent]
        try:
            data = packer.dumps((values, _surroundings(reach), call))
        except Exception as error:
            raise CannotHandOver(_culprit(sent, packer) or f"pickling it fails: {error}") from None
        connection.send_bytes(data)
        return cast(_Answer, _reply(connection))


def _digest_in(slot: Slot) -> bytes | None:
    return digest_of(slot.value) if slot.is_filled else None


def _goes_by_name(value: Any, packer: Packer) -> bool:
    """A slot's address is made of such values, so they must not be sent as a slot's address."""
    if is_a(value, type):
        return packer.is_imported(value)
    return type(value) in (*PLAIN, tuple, BuiltinFunctionType) or is_a(value, ModuleType)


def _culprit(slots: list[Slot], packer: Packer) -> str | None:
    """Data come first, since a function fails too if one of its globals does."""
    for slot in sorted(slots, key=lambda each: callable(each.value)):
        try:
            packer.dumps(slot.value)
        except Exception as error:
            return f"pickling {slot} fails: {error}"
    return None


class _Surroundings(NamedTuple):
    stubs: dict[str, Any]  # What was put into sys.modules by hand.
    sources: dict[str, Any]  # For tracebacks and scripts. A notebook's cells are in no file.
    operators: set[str]
    dtype: torch.dtype
    determinism: int


def _surroundings(reach: Reach) -> _Surroundings:
    modules = {name: sys.modules[name] for name in reach.imports}
    files = {each.__code__.co_filename for each in reach.functions}
    return _Surroundings(
        {name: each for name, each in modules.items() if getattr(each, "__spec__", None) is None},
        {file: entry for file, entry in linecache.cache.items() if file in files and entry[1:]},
        {each for each in _caller_private.operators() if {*each.split("::")} <= reach.names},
        torch.get_default_dtype(),
        torch.get_deterministic_debug_mode(),
    )


def _reply(connection: Connection) -> Any:
    if isinstance(reply := receive(connection), str):
        raise CannotHandOver(reply)
    return reply


def _start_interpreter(connection: Connection) -> NoReturn:
    os.set_inheritable(connection.fileno(), True)
    python = [sys.executable, *["-O"] * sys.flags.optimize]
    os.execv(sys.executable, [*python, "-c", _START, str(connection.fileno()), *map(str, sys.path)])


# The rest runs in the fresh interpreter.


def _take_over(descriptor: int) -> NoReturn:
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    serve(Connection(descriptor), _load_and_call)


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """By descriptor, since a logger that is made meanwhile keeps the stream that it finds."""
    saved = {stream: os.dup(stream.fileno()) for stream in (sys.stdout, sys.stderr)}
    with open(os.devnull, "w") as nowhere:
        for stream in saved:
            os.dup2(nowhere.fileno(), stream.fileno())
    yield
    for stream, descriptor in saved.items():
        stream.flush()
        os.dup2(descriptor, stream.fileno())
        os.close(descriptor)


def _load_and_call(connection: Connection) -> object:
    """A string says why it cannot."""
    sys.argv[:] = connection.recv()
    folder = os.getcwd()
    try:
        # The caller has seen what the imports print, and the mistakes that they declare.
        with _silence(), _mistakes.kept():
            connection.send(list(map(_digest_in, loads(connection.recv_bytes()))))
            values, surroundings, call = loads(connection.recv_bytes())
        for slot, is_filled, value in values:
            slot.fill(value) if is_filled else slot.empty()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"loading it there raises {error!r} at {place.filename}:{place.lineno}"
    if missing := surroundings.operators - _caller_private.operators():
        return f"no module that it imports defines the operator {min(missing)}"
    os.chdir(folder)
    sys.modules.update(surroundings.stubs)
    linecache.cache.update(surroundings.sources)
    torch.set_default_dtype(surroundings.dtype)
    torch.set_deterministic_debug_mode(surroundings.determinism)
    _caller_private.leave_modes()
    _caller_private.forget_groups_and_compiled_code()
    if not _caller_private.forks_can_run_backward():
        return "importing its modules runs backward()"
    return call()
