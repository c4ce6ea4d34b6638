"""What a target's import left behind for its subjects to run in."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from rankcheck._scopes import Scope, scopes


@dataclass(frozen=True)
class Home:
    folder: str
    scope: Scope | None = None
    target_for_each_rank: str | None = None  # Set if its import asks for the rank.

    def enter(self) -> None:
        """Only for a process that runs subjects: the others' paths are relative to the command."""
        global _entered
        if self is _entered:
            return
        _entered = self
        os.chdir(self.folder)
        if self.scope is not None:
            scopes().enter(self.scope)


_entered: Home | None = None


@contextlib.contextmanager
def working_in(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Returns to the present folder, wherever the body has gone."""
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)
