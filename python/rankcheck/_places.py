"""Spans of the user's source."""

import inspect
import os
from types import FrameType
from typing import NamedTuple


class Place(NamedTuple):
    """Lines and columns count from 1, and are 0 where they are not known."""

    file: bytes = b""
    line: int = 0
    column: int = 0
    end_line: int = 0
    end_column: int = 0


def line_of(frame: FrameType | None) -> Place:
    if frame is None:
        return Place()
    return Place(os.fsencode(frame.f_code.co_filename), frame.f_lineno)


def expression_of(frame: FrameType | None) -> Place:
    """The expression that the frame is evaluating. Python 3.10 knows only its line."""
    span = frame and getattr(inspect.getframeinfo(frame, 0), "positions", None)
    if not span or None in span:
        return line_of(frame)
    start, end = span.col_offset + 1, span.end_col_offset + 1
    return Place(line_of(frame).file, span.lineno, start, span.end_lineno, end)
