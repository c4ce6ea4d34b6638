"""Gives a wheel the project's version, and pins the PyTorch that it is built against."""

import re
from importlib.metadata import version
from pathlib import Path


def dynamic_metadata(_settings: object, _project: object) -> dict[str, object]:
    (own,) = re.findall(r"rankcheck VERSION (\S+)", Path("CMakeLists.txt").read_text())
    torch = version("torch").split("+")[0]
    return {"version": own, "dependencies": [f"torch=={torch}", "numpy"]}


def dynamic_wheel(_settings: object) -> dict[str, bool]:
    return {"dependencies": True}
