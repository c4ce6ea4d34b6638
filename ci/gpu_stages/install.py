"""Installs this tree with pip under build/gpu/, where later commands find it."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from machine import Machine
from steps import ROOT, CannotRun, Failed, Workplace

STATE = ROOT / "build/gpu"
_SITE = STATE / "site"
_OBJECTS = STATE / "cmake"
_INPUTS_OF_OBJECTS = STATE / "compiled.json"
_INPUTS_OF_SITE = _SITE / "installed.json"

_UNBUILT_FOLDERS = {"bench", "build", "ci", "dist", "examples", "tests"}
_SOURCE_ENDINGS = (".cpp", ".h", ".hpp", ".html", ".cmake", "CMakeLists.txt", "pyproject.toml")


@dataclass(frozen=True)
class Program:
    """A rankcheck to run."""

    path: Path
    # Tells the reports of one build from those of another.
    identity: str
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Inputs:
    python: str
    torch: str
    digests: dict[str, str]


def _sources() -> Iterator[Path]:
    for folder, children, names in os.walk(ROOT):
        here = Path(folder)
        children[:] = [
            child
            for child in children
            if not child.startswith((".", "__"))
            and not (here == ROOT and child in _UNBUILT_FOLDERS)
            and not (here / child / "pyvenv.cfg").exists()
        ]
        is_package = here.is_relative_to(ROOT / "python")
        yield from (here / name for name in names if is_package or name.endswith(_SOURCE_ENDINGS))


def _present_inputs(machine: Machine) -> _Inputs:
    digests = {
        str(path.relative_to(ROOT)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(_sources())
    }
    return _Inputs(sys.prefix, machine.torch, digests)


def _read_inputs(file: Path) -> _Inputs | None:
    return _Inputs(**json.loads(file.read_text())) if file.exists() else None


def _outdate_objects(inputs: _Inputs) -> None:
    """All files of an sdist have one fixed date, so ninja would miss a change to them."""
    before = _read_inputs(_INPUTS_OF_OBJECTS) or inputs
    if (before.python, before.torch) != (inputs.python, inputs.torch):
        shutil.rmtree(_OBJECTS, ignore_errors=True)
    for name, digest in inputs.digests.items():
        if before.digests.get(name) != digest:
            (ROOT / name).touch()
    STATE.mkdir(parents=True, exist_ok=True)
    _INPUTS_OF_OBJECTS.write_text(json.dumps(asdict(inputs)))


def install(machine: Machine, place: Workplace) -> str:
    inputs = _present_inputs(machine)
    _outdate_objects(inputs)
    shutil.rmtree(_SITE, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--verbose", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    if place.run([*pip, *offline, "--target", _SITE, ROOT], {"SKBUILD_BUILD_DIR": str(_OBJECTS)}):
        raise Failed("pip could not install it")
    _INPUTS_OF_SITE.write_text(json.dumps(asdict(inputs)))
    return f"installed against PyTorch {machine.torch}"


def require_nccl(_place: Workplace) -> str:
    libraries = list(_SITE.glob("rankcheck/**/*.so"))
    if not libraries:
        raise Failed("nothing is installed")
    if not any(b"ProcessGroupNCCL" in library.read_bytes() for library in libraries):
        raise Failed("NCCL was left out, for want of CUDA's headers; put nvcc on the PATH")
    return "NCCL is built in"


def installed_program(machine: Machine) -> Program:
    installed = _read_inputs(_INPUTS_OF_SITE)
    if installed is None:
        raise CannotRun("nothing is installed; run the stage build")
    if installed != _present_inputs(machine):
        raise CannotRun("the sources or PyTorch have changed; run the stage build")
    identity = hashlib.sha256(_INPUTS_OF_SITE.read_bytes()).hexdigest()[:12]
    path = os.pathsep.join(filter(None, [str(_SITE), os.environ.get("PYTHONPATH")]))
    return Program(_SITE / "bin/rankcheck", identity, {"PYTHONPATH": path})
