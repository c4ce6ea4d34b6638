"""The tests drive the real program, in a folder of their own."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import warm_start

ROOT = Path(__file__).resolve().parents[2]
PRELUDE = """\
import os
import torch
import torch.distributed as dist
import torch.distributed.nn
from torch import nn
import rankcheck
from rankcheck import rows, subject
X = {"x": rows("d")}
def gather(x):
    return torch.cat(dist.nn.all_gather(x))
def spread(x):
    return gather(x).logsumexp(0).sum()
"""


@dataclass
class Outcome:
    status: int
    text: str
    report: dict

    def __getitem__(self, name):
        (result,) = (each for each in self.report["subjects"] if each["name"] == name)
        return result

    def mutants(self, name, status):
        return [each for each in self[name]["mutants"] if each["status"] == status]

    def finding(self, name):
        (finding,) = self[name]["findings"]
        return finding

    def faults(self):
        """For each subject, its verdict; or the property and cause of each finding."""
        return {
            each["name"]: ", ".join(f"{f['property']} {f['cause']}" for f in each["findings"])
            or each["verdict"]
            for each in self.report["subjects"]
        }


class Program:
    root = ROOT
    path = ROOT / "rankcheck"
    build = ROOT / "build" / ("installed" if "RANKCHECK_PYTHON" in os.environ else "default")

    mpirun = (
        shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun",
        *["--oversubscribe", "--allow-run-as-root", "--host", "localhost"],
        *["--mca", "pml", "ob1", "--mca", "btl", "self,vader"],
    )

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, seed=1, launcher=()):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        seeding = [] if arguments[0] in ("report", "corpus") else ["--seed", seed]
        # The search for a line takes seconds, so only tests that ask for it get it.
        has_findings = arguments[0] in ("check", "replay", "shrink", "fuzz")
        places = ["--no-places"] if has_findings and "--places" not in arguments else []
        words = list(map(str, [*arguments, *seeding, *places, "--json", report]))
        if any(".py" in word for word in words) and "mpi" not in words and not launcher:
            status, text = warm_start.run(words, self.folder)
        else:
            status, text = self.start_afresh([*map(str, launcher), self.path, *words])
        print(text)
        return Outcome(status, text, json.loads(report.read_text()) if report.exists() else {})

    def start_afresh(self, command):
        done = subprocess.run(
            command, cwd=self.folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        return done.returncode, done.stdout

    def write(self, source, name="subjects.py"):
        path = self.folder / name
        path.write_text(PRELUDE + textwrap.dedent(source))
        return path

    def check(self, source, *flags, cases=40):
        return self("check", self.write(source), "--cases", cases, *flags)


def pytest_runtest_setup(item):
    if item.get_closest_marker("nightly") and item.config.getoption("markexpr") != "nightly":
        pytest.skip("it takes about a minute, so ci/nightly tests runs it")


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)
