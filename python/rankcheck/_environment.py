"""The variables that torchrun gives a rank, and a watch on what code does with os.environ."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, ClassVar

# With their values for a rank that is alone.
RANK_VARIABLES = {
    "RANK": "0",
    "LOCAL_RANK": "0",
    "GROUP_RANK": "0",
    "WORLD_SIZE": "1",
    "LOCAL_WORLD_SIZE": "1",
}
# Frameworks look for these before they believe the others. Nothing listens at the address.
_OF_THE_JOB = {
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "29500",
    "TORCHELASTIC_RUN_ID": "rankcheck",
}

_Environ: Any = type(os.environ)
_written: dict[bytes, int] = {}
_last_written: object = None


class Watched(_Environ):  # type: ignore[misc]
    """What os.environ becomes. rankcheck's own writes go through os.environb, and are not seen."""

    reads_of_rank: ClassVar[int] = 0
    changes: ClassVar[int] = 0
    # The running rank's. A write takes as long as an op, so between threads it waits for a read.
    numbers: ClassVar[dict[bytes, int]] = {}
    # If set, it is told of each such read, and says whether a missing variable has its default.
    on_read: ClassVar[Callable[[], bool] | None] = None

    def __getitem__(self, name: str) -> Any:
        if name in RANK_VARIABLES:
            Watched.reads_of_rank += 1
            if Watched.numbers is not _last_written:
                write_numbers()
            if Watched.on_read is not None and Watched.on_read():
                return os.fsdecode(os.environb.get(name.encode(), RANK_VARIABLES[name]))
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: str) -> None:
        before = os.environb.get(os.fsencode(name))
        super().__setitem__(name, value)
        if before != os.fsencode(value):
            Watched.changes += 1
            _written.clear()

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        Watched.changes += 1
        _written.clear()


def watch() -> None:
    os.environ.__class__ = Watched


def join_job() -> None:
    for name, value in _OF_THE_JOB.items():
        os.environb.setdefault(name.encode(), value.encode())


def write_numbers() -> None:
    global _last_written
    _last_written = Watched.numbers
    for name, number in Watched.numbers.items():
        if _written.get(name) != number:
            _written[name] = number
            os.environb[name] = b"%d" % number
