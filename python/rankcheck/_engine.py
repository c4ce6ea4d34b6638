"""Loads the extension module, which works only with the PyTorch that it was built against."""

import importlib
from pathlib import Path
from typing import Any

from rankcheck._errors import UsageError


def load() -> Any:
    built_for = Path(__file__).with_name("torch_version.txt").read_text().strip()
    rebuild = (
        "build rankcheck against your own with pip install --no-build-isolation --no-cache-dir"
    )
    advice = f"this rankcheck was built for PyTorch {built_for}. Install that, or {rebuild}"
    try:
        import torch
    except ModuleNotFoundError as error:
        raise UsageError(f"{error}; {advice}") from None
    if torch.__version__.split("+")[0] != built_for:
        raise UsageError(f"PyTorch is {torch.__version__}, and {advice}")
    try:
        return importlib.import_module("rankcheck._native")
    except ImportError as error:
        raise UsageError(
            f"{error}\nThe engine does not load with this build of PyTorch {built_for}. "
            f"If it was built against another, {rebuild}"
        ) from None
