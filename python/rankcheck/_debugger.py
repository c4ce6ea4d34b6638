"""Breakpoints, which are passed over in a check and stop in a replay."""

from __future__ import annotations

import inspect
import io
import os
import pdb
import sys
from dataclasses import dataclass
from types import CodeType, FrameType, TracebackType
from typing import Any

from rankcheck import _native
from rankcheck._errors import PACKAGE_FOLDER
from rankcheck._redirect import redirect


@dataclass(frozen=True)
class Request:
    rank: int | None  # None for every rank.
    start_of: Any  # The subject, to stop at its first line.
    at_exception: bool
    place: tuple[str, int] | None


_request: Request | None = None
_rank: int | None = None  # Set if this process is to stop.


class _LineByLine(io.StringIO):
    """Commands from a pipe are for all ranks, so none may read ahead."""

    def readline(self, _size: int = -1, /) -> str:  # type: ignore[override]
        return io.FileIO(0, closefd=False).readline().decode()


def install() -> None:
    sys.breakpointhook = _stop_here
    if inspect.isfunction(pdb.set_trace):  # Under pytest it is a method of pytest's.
        redirect(pdb.set_trace, _stop_here)
    pdb.set_trace = _stop_here


def arm(request: Request) -> None:
    global _request
    _request = request


def start_rank(rank: int) -> None:
    global _rank
    if _request is None or _request.rank not in (None, rank):
        return
    _rank = rank
    if _request.place is not None:
        file, line = _request.place
        _stop_once_in(lambda code: code.co_filename == file, line)
    elif _request.start_of is not None:
        start = _first_code_of(_request.start_of)
        # By its place, since a rank may have imported the module anew.
        _stop_once_in(lambda code: _place_of(code) == _place_of(start), None)


def after_exception(error: BaseException, trace: TracebackType | None) -> None:
    global _request
    if _rank is None or _request is None or not _request.at_exception or trace is None:
        return
    _request = None
    print(f"{type(error).__name__}: {error}")
    debugger = _new_debugger()
    debugger.reset()
    debugger.interaction(None, trace)


def _new_debugger() -> pdb.Pdb:
    streams: dict[str, Any] = {} if os.isatty(0) else {"stdin": _LineByLine(), "stdout": sys.stdout}
    debugger = pdb.Pdb(skip=["rankcheck.*"], nosigint=True, **streams)
    debugger.prompt = f"(Pdb, rank {_rank}) "
    return debugger


def _stop_here(*_arguments: object, **_keywords: object) -> None:
    if os.environ.get("PYTHONBREAKPOINT") == "0":
        return
    _native.meet_breakpoint()
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
    if _rank is not None:
        _new_debugger().set_trace(frame)


def _place_of(code: CodeType | None) -> object:
    return code and (code.co_filename, code.co_firstlineno, code.co_name)


def _first_code_of(subject: Any) -> CodeType | None:
    subject = getattr(subject, "func", subject)
    if not inspect.isroutine(subject):
        kind = subject if isinstance(subject, type) else type(subject)
        subject = getattr(kind, "forward", kind.__call__)
    return getattr(inspect.unwrap(subject), "__code__", None)


def _stop_once_in(is_wanted: Any, line: int | None) -> None:
    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        if event != "line" or line not in (None, frame.f_lineno):
            return on_line
        debugger = _new_debugger()
        debugger.set_trace(frame)
        return debugger.trace_dispatch(frame, event, argument)

    sys.settrace(lambda frame, _event, _argument: on_line if is_wanted(frame.f_code) else None)
