"""Gives a wheel the project's version, and pins the PyTorch that it is built against."""

import re
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

SUPPORTED_TORCH = "torch>=2.10,<2.17"


def _pinned_torch() -> str:
    try:
        return f"torch=={version('torch').split('+')[0]}"
    except PackageNotFoundError:
        sys.exit(f"rankcheck: {sys.executable} has no PyTorch to build against; install it first")


class Provider:
    is_sdist = False

    def build_state(self, state: str) -> None:
        self.is_sdist = state == "sdist"

    def dynamic_metadata(self, _settings: object, _project: object) -> dict[str, object]:
        (own,) = re.findall(r"rankcheck VERSION (\S+)", Path("CMakeLists.txt").read_text())
        torch = SUPPORTED_TORCH if self.is_sdist else _pinned_torch()
        return {"version": own, "dependencies": [torch, "numpy"]}

    def dynamic_wheel(self, _settings: object) -> dict[str, bool]:
        return {"dependencies": True}
