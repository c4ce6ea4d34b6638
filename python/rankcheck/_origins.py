"""Tells the user's code from PyTorch's and rankcheck's."""

import os
import zlib
from types import CodeType, TracebackType
from typing import NamedTuple

import torch

from rankcheck._errors import PACKAGE_FOLDER, user_frames
from rankcheck._libraries import STANDARD_FOLDER

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_DDP_FILE = os.path.join(_TORCH_FOLDER, "nn", "parallel", "distributed.py")
_TRACED_CODE = "<eval_with_key>"  # What torch.fx writes, as for the branches of torch.cond.


_ACTING_FOR_THE_USER = (f"{PACKAGE_FOLDER}_stand_in", f"{PACKAGE_FOLDER}_torch_surrogates")


class Origin(NamedTuple):
    users_file: bytes  # Empty if the code is not the user's.
    is_machinery: bool  # What it calls is not the subject's doing.
    is_harness: bool
    is_module: bool
    checksum: int


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _is_users(path: str) -> bool:
    is_standard = path.startswith(STANDARD_FOLDER) and "-packages" not in path
    is_wrapper = path.endswith(f"{os.sep}typing_extensions.py")
    is_theirs = path.startswith((PACKAGE_FOLDER, _TORCH_FOLDER, _TRACED_CODE))
    return not (is_theirs or is_standard or is_wrapper)


def frames_of(trace: TracebackType | None) -> list[tuple[bytes, int, bytes, bytes, bool]]:
    """Each one's file, line, function and code, and whether it is the user's."""
    return [
        (
            _encoded(frame.filename),
            frame.lineno or 0,
            _encoded(frame.name),
            _encoded(frame.line or ""),
            _is_users(frame.filename),
        )
        for frame in user_frames(trace)
    ]


def origin_of(code: CodeType) -> Origin:
    path = code.co_filename
    is_own = path.startswith(PACKAGE_FOLDER) and not path.startswith(_ACTING_FOR_THE_USER)
    return Origin(
        users_file=_encoded(path) if _is_users(path) else b"",
        is_machinery=is_own or path == _DDP_FILE or code.co_name == "_engine_run_backward",
        is_harness=is_own,
        is_module=code.co_name == "<module>",
        checksum=zlib.crc32(os.fsencode(f"{path}:{code.co_firstlineno}:{code.co_name}")),
    )
