"""The pytest plugin: subjects in test files are collected as tests.

It lies outside the package, so that a suite without subjects imports nothing else.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from rankcheck._declaration import Declared, Misdeclared

# While it is set, a bad declaration does not raise, and becomes a test that fails.
is_collecting = False


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rankcheck")
    group.addoption("--rankcheck-seed", type=int, metavar="N", help="default: a new one")
    group.addoption("--rankcheck-cases", type=int, metavar="N", help="for each subject")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rankcheck: a subject that rankcheck checks")


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report() -> Iterator[None]:
    global is_collecting
    before, is_collecting = is_collecting, True
    yield
    is_collecting = before


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, obj: object
) -> list[SubjectTest] | None:
    """A subject that the module only imports is a test there too, as an imported test is."""
    declaration = sys.modules.get("rankcheck._declaration")
    if declaration is None:
        return None
    own = [each for each in declaration.declarations if each.callable is obj]
    if not own:
        return None
    seen = collector.stash.setdefault(_SEEN, set())
    fresh = [each for each in own if id(each) not in seen]
    seen.update(map(id, fresh))
    return [SubjectTest.from_parent(collector, name=each.name, subject=each) for each in fresh]


_SEEN = pytest.StashKey[set[int]]()


class SubjectTest(pytest.Item):
    def __init__(self, *, subject: Declared | Misdeclared, **node: Any) -> None:
        super().__init__(**node)
        self._subject = subject
        self.add_marker("rankcheck")
        for mark in getattr(subject.callable, "pytestmark", []):
            self.add_marker(getattr(pytest.mark, mark.name)(*mark.args, **mark.kwargs))

    def runtest(self) -> None:
        from rankcheck import UsageError
        from rankcheck._check import check_declared
        from rankcheck._declaration import Misdeclared

        if isinstance(self._subject, Misdeclared):
            place = self._subject.place
            where = f"{os.fsdecode(place.file)}:{place.line}"
            pytest.fail(f"{where}: {self._subject.problem}", pytrace=False)
        flags = {
            "seed": self.config.getoption("rankcheck_seed"),
            "cases": self.config.getoption("rankcheck_cases"),
            # xdist's own workers fill the cores.
            "jobs": 1 if hasattr(self.config, "workerinput") else None,
        }
        try:
            result = check_declared(self._subject, flags)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if not result:
            pytest.fail(f"{result}\nAgain: --rankcheck-seed={result.seed}", pytrace=False)
        alone = ["it ran on one rank only"] if result.coverage["world_sizes"] == [1] else []
        for warning in [*result.warnings, *alone]:
            warnings.warn(f"{result.name}: {warning}", stacklevel=1)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        place = self._subject.place
        return Path(os.fsdecode(place.file)), place.line - 1, self.name
