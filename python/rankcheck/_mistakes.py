"""Decides whether a bad declaration raises, or is kept so that its neighbours can still run."""

import contextlib
import sys
from collections.abc import Iterator

from rankcheck._errors import UsageError

_is_loading = False


@contextlib.contextmanager
def kept() -> Iterator[None]:
    global _is_loading
    before, _is_loading = _is_loading, True
    try:
        yield
    finally:
        _is_loading = before


def are_kept() -> bool:
    # The plugin is asked, since it may not import this package to tell it.
    return _is_loading or getattr(sys.modules.get("pytest_rankcheck"), "is_collecting", False)


def problem_of(error: Exception) -> str:
    return str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
