"""Tells the user's code from PyTorch's and rankcheck's."""

import os
import zlib
from types import CodeType
from typing import NamedTuple

import torch

from rankcheck._errors import PACKAGE_FOLDER

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_DDP_FILE = os.path.join(_TORCH_FOLDER, "nn", "parallel", "distributed.py")


class Origin(NamedTuple):
    users_file: bytes  # Its base name. Empty if the code is not the user's.
    is_machinery: bool  # What it calls is not the subject's doing.
    is_module: bool
    checksum: int


def origin_of(code: CodeType) -> Origin:
    path = code.co_filename
    is_own = path.startswith(PACKAGE_FOLDER)
    is_users = not (is_own or path.startswith(_TORCH_FOLDER) or path.endswith("contextlib.py"))
    return Origin(
        users_file=os.path.basename(path).encode(errors="backslashreplace") if is_users else b"",
        is_machinery=is_own or path == _DDP_FILE or code.co_name == "_engine_run_backward",
        is_module=code.co_name == "<module>",
        checksum=zlib.crc32(os.fsencode(f"{path}:{code.co_firstlineno}:{code.co_name}")),
    )
