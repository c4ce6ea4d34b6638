"""The pytest plugin: subjects in test files are collected as tests.

It lies outside the package, so that a suite without subjects imports nothing else.
"""

from __future__ import annotations

import argparse
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from rankcheck._declaration import Declared, Misdeclared

# While it is set, a bad declaration does not raise, and becomes a test that fails.
is_collecting = False


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rankcheck")
    group.addoption("--rankcheck-seed", type=_at_least(0), metavar="N", help="default: a new one")
    group.addoption("--rankcheck-cases", type=_at_least(1), metavar="N", help="for each subject")
    group.addoption("--rankcheck-like", choices=["nccl", "gloo"], help="the backend to be like")


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"write {least} or more")
        return int(text)

    return number


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rankcheck: a subject that rankcheck checks")


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, None]:
    """Adds the module's subjects that no name refers to, as after a loop or a plain call."""
    global is_collecting
    before, is_collecting = is_collecting, True
    outcome = yield
    is_collecting = before
    if not (isinstance(collector, pytest.Module) and _TESTS in collector.stash):
        return
    if outcome.excinfo is not None or not outcome.get_result().passed:
        return
    nodes = outcome.get_result().result
    classes = [each.obj for each in nodes if isinstance(each, pytest.Class)]
    left_to_classes = {id(member) for each in classes for member in vars(each).values()}
    nodes += _tests_for(
        collector,
        lambda each: (
            each.namespace is vars(collector.obj) and id(each.callable) not in left_to_classes
        ),
    )


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, obj: object
) -> list[SubjectTest] | None:
    """A subject that the module only imports is a test there too, as an imported test is."""
    collector.stash.setdefault(_TESTS, {})
    if not any(each.callable is obj for each in _declarations()):
        return None
    return _tests_for(collector, lambda each: each.callable is obj)


def _declarations() -> list[Declared | Misdeclared]:
    return getattr(sys.modules.get("rankcheck._declaration"), "declarations", [])


def _tests_for(
    collector: pytest.Collector, is_wanted: Callable[[Declared | Misdeclared], bool]
) -> list[SubjectTest]:
    """For the wanted subjects that have none yet. Those of one name are numbered."""
    names = collector.stash[_TESTS]
    tests = []
    for each in filter(is_wanted, _declarations()):
        if id(each) in names:
            continue
        numbered = (f"{each.name}#{number}" for number in itertools.count(2))
        candidates = itertools.chain([each.name], numbered)
        names[id(each)] = next(name for name in candidates if name not in names.values())
        tests.append(SubjectTest.from_parent(collector, name=names[id(each)], subject=each))
    return tests


_TESTS = pytest.StashKey[dict[int, str]]()  # The name of each subject's test, by its id.


class SubjectTest(pytest.Item):
    def __init__(self, *, subject: Declared | Misdeclared, **node: Any) -> None:
        super().__init__(**node)
        self._subject = subject
        self._folder = os.getcwd()  # Where the import of its file has left the process.
        self.add_marker("rankcheck")
        for mark in getattr(subject.callable, "pytestmark", []):
            self.add_marker(getattr(pytest.mark, mark.name)(*mark.args, **mark.kwargs))

    def runtest(self) -> None:
        from rankcheck import UsageError
        from rankcheck._check import check_declared
        from rankcheck._declaration import Misdeclared
        from rankcheck._home import Home, working_in

        if isinstance(self._subject, Misdeclared):
            place = self._subject.place
            where = f"{os.fsdecode(place.file)}:{place.line}"
            pytest.fail(f"{where}: {self._subject.problem}", pytrace=False)
        flags = {
            "seed": self.config.getoption("rankcheck_seed"),
            "cases": self.config.getoption("rankcheck_cases"),
            "like": self.config.getoption("rankcheck_like"),
            # xdist's own workers fill the cores.
            "jobs": 1 if hasattr(self.config, "workerinput") else None,
        }
        try:
            with working_in(self.config.invocation_params.dir):
                result = check_declared(replace(self._subject, home=Home(self._folder)), flags)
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
