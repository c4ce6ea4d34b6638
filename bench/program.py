"""Runs the checkout's program for the benchmarks."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def build(*targets: str) -> None:
    command = ["bash", "-c", 'source ci/setup.sh && build_targets all "$@"', "-", *targets]
    subprocess.run(command, cwd=ROOT, check=True)


def run(*arguments: object) -> list[dict[str, Any]]:
    """The subjects of the report, from a run with an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [ROOT / "rankcheck", *arguments, "--out", folder, "--json", report]
        subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=False)
        return list(json.loads(report.read_text())["subjects"])
