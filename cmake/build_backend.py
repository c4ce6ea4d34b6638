"""scikit-build-core, with an sdist that carries all that it needs to build without a network.

As a script, it makes the sdist in the folder that it is given, and prints its path.
"""

import contextlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

# pip may find this module without putting its folder on the path.
sys.path.append(str(Path(__file__).resolve().parent))

from third_party import BUILD_BACKEND, LIBRARIES, ROOT

Settings = dict[str, Any] | None

# What an isolated build is compiled against.
PINNED_TORCH = "torch==2.13.*"


def _scikit_build() -> ModuleType:
    """The copy that the sdist carries; in a checkout the installed one, or else a fetched one."""
    if "scikit_build_core" not in sys.modules and (
        BUILD_BACKEND.is_carried or not importlib.util.find_spec("scikit_build_core")
    ):
        sys.path.insert(0, str(BUILD_BACKEND.folder()))
    return importlib.import_module("scikit_build_core.build")


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    carried = {
        f"sdist.force-include.{bundle.folder()}": bundle.place_in_sdist
        for bundle in (LIBRARIES, BUILD_BACKEND)
    }
    return str(_scikit_build().build_sdist(sdist_directory, (config_settings or {}) | carried))


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return [PINNED_TORCH, *_scikit_build().get_requires_for_build_wheel(config_settings)]


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    return [PINNED_TORCH, *_scikit_build().get_requires_for_build_editable(config_settings)]


def __getattr__(hook: str) -> object:
    if not hook.startswith(("build_", "get_requires_", "prepare_metadata_")):
        raise AttributeError(hook)
    return getattr(_scikit_build(), hook)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    os.chdir(ROOT)
    with contextlib.redirect_stdout(sys.stderr):
        name = build_sdist(str(folder))
    print(folder / name)
