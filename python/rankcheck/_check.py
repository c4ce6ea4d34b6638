"""Checks a subject from a script, a notebook or a test."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rankcheck import _engine
from rankcheck._declaration import Declared, Misdeclared, declarations, declared
from rankcheck._errors import UsageError
from rankcheck._results import Result


def check(subject: Callable[..., Any], /, *, name: str | None = None, **flags: object) -> Result:
    """Check a declared function or class, in other processes, and return the result.

    ``flags`` are those of the command, as in ``cases=50, world_sizes=[2, 3], dims={"d": 8}``.
    ``name`` chooses among the subject's variants or stacked declarations.
    """
    own = {each.name: each for each in declared if each.callable is subject}
    for each in declarations:
        if isinstance(each, Misdeclared) and each.callable is subject and not own:
            raise UsageError(each.problem)
    if not own:
        raise UsageError(f"{subject!r:.80} is no subject; declare it with @rankcheck.subject(...)")
    if name not in own and (name is not None or len(own) > 1):
        raise UsageError(f"choose one of its subjects with name=: {', '.join(own)}")
    return check_declared(own[name or next(iter(own))], flags)


def check_declared(subject: Declared, flags: Mapping[str, object]) -> Result:
    # A saved case names the file, so that the command can replay it. A notebook has none.
    file = os.fsdecode(subject.place.file)
    target = os.path.realpath(file) if file.endswith(".py") and os.path.isfile(file) else "__main__"
    turned_off = [name for name in ("places", "explain") if flags.get(name) is False]
    flags = {**flags, **{f"no_{name}": True for name in turned_off}}
    texts = {
        f"--{name.replace('_', '-')}": os.fsencode("true" if value is True else _as_text(value))
        for name, value in flags.items()
        if value is not None and value is not False
    }
    _engine.load()  # Before anything else imports PyTorch, since it explains a wrong one.
    from rankcheck._caller import check_cleanly

    return check_cleanly(subject, os.fsencode(target), texts)


def _as_text(value: object) -> str:
    """As in a declaration, a pair of numbers is a range."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_as_text(each)}" for name, each in value.items())
    if isinstance(value, tuple) and list(map(type, value)) == [int, int]:
        return f"{value[0]}-{value[1]}"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_as_text, value))
    return str(value)
