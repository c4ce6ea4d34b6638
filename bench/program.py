"""Runs rankcheck for the benchmarks: the one that RANKCHECK_PROGRAM names, or the checkout's."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
OTHER_PROGRAM = os.environ.get("RANKCHECK_PROGRAM")


def build(*targets: str) -> None:
    if OTHER_PROGRAM:
        sys.exit("Only the checkout's program can load these C++ subjects; unset RANKCHECK_PROGRAM")
    script = 'source ci/setup.sh && add_libraries && build_targets all "$@"'
    subprocess.run(["bash", "-c", script, "-", *targets], cwd=ROOT, check=True)


def run(*arguments: object) -> list[dict[str, Any]]:
    """The subjects of the report, from a run with an empty folder."""
    return run_and_measure(*arguments)[0]


def run_and_measure(*arguments: object) -> tuple[list[dict[str, Any]], float]:
    """With the peak memory of its largest process, in GB."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        program = OTHER_PROGRAM or ROOT / "rankcheck"
        command = [program, *arguments, "--out", folder, "--json", report]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        if not report.exists():
            code = os.waitstatus_to_exitcode(status)
            sys.exit(f"{program} ended with status {code}, and wrote no report")
        return list(json.loads(report.read_text())["subjects"]), usage.ru_maxrss * 1024 / 1e9
