"""Exceptions, and how reports show those of user code."""

import os
import traceback
from types import TracebackType

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
_MOST_FRAMES = 12


class UsageError(Exception):
    """A mistake in a declaration. The message says what to write."""


def user_frames(trace: TracebackType | None) -> list[traceback.FrameSummary]:
    return [
        frame
        for frame in traceback.extract_tb(trace)
        if not frame.filename.startswith((PACKAGE_FOLDER, "<frozen importlib"))
        and not frame.filename.endswith(os.path.join("importlib", "__init__.py"))
    ]


def describe(error: BaseException, trace: TracebackType | None) -> tuple[bytes, bytes, bytes]:
    """Return the type, the message and the traceback, as text that the engine can hold."""
    frames = user_frames(trace)
    if len(frames) > _MOST_FRAMES:
        del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    advice = ""
    if "backward through the graph a second time" in str(error):
        advice = "\nIf the subject calls backward itself, declare backward=True."
    kind, message, lines = (
        text.encode(errors="backslashreplace")
        for text in (
            type(error).__name__,
            f"{error}{advice}",
            "".join(traceback.format_list(frames)),
        )
    )
    return kind, message, lines
