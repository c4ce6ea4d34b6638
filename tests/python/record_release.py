"""Records what a release offers, for test_released.py to hold later versions to.

    python tests/python/record_release.py CHECKOUT tests/released/COMMIT

CHECKOUT is the release, built, with its package on PYTHONPATH. The second folder must hold
project/losses.py. Its interface.json is written, and the project's corpus and reports.
"""

import dataclasses
import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rankcheck

COMMANDS = ["list", "check", "replay", "shrink", "mutate", "fuzz", "report"]
COMMANDS += [f"corpus {each}" for each in ("stats", "merge", "minimize", "accept")]
FAULTY = "losses.py::raises losses.py::wrong_* faulty/spliced_without_factor"
MUTATE = "mutate losses.py::correct --only *logsumexp*:*W --properties value --cases 10 --seed 1"
REPORTS = {
    "shard-1": "check losses.py::correct losses.py::wrong_value --cases 20 --seed 1 --shard 1/2",
    "shard-2": "check losses.py::correct losses.py::wrong_value --cases 20 --seed 1 --shard 2/2",
    "merged": "report reports/shard-1.json reports/shard-2.json",
    "fuzz": f"fuzz {FAULTY} --cases 10 --seed 1 --corpus corpus",
    "mutate": MUTATE,
}
# Together they give every field of a report. Each begins in a fresh copy of the project.
RUNS = [
    "list",
    "list losses.py",
    "check losses.py::correct --cases 10 --seed 1 --probe",
    "check losses.py::wrong_gradient --cases 10 --seed 1 --shard 1/2",
    "check faulty/no_rank_offset faulty/blocking_sends_in_a_cycle --cases 20 --seed 1",
    "check losses.py::correct gather/padded --world-sizes 3 --cases 5 --seed 1 --strict",
    "check no_such_file.py",
    "replay corpus/findings/wrong_value",
    "shrink corpus/findings/wrong_value",
    MUTATE,
    "fuzz losses.py::wrong_value --cases 10 --seed 1 --corpus corpus",
    "fuzz faulty/spliced_without_factor --cases 10 --seed 1 --corpus new",
    "report reports/shard-1.json",
    "corpus stats corpus",
    "corpus merge new corpus",
    "corpus minimize corpus",
]
_KEYED_BY_DATA = {"dtypes", "properties", "dims", "options", "smallest_dims"}
_CASES = {"case", "original_case"}  # Their format has its own tests.
_TYPES = {bool: "bool", int: "number", float: "number", str: "text", list: "list", dict: "object"}


def fields_of(value, path=""):
    """Each path through a JSON value, alone and with the type of what it leads to."""
    fields = {path} if value is None else {path, f"{path}: {_TYPES[type(value)]}"}
    name = path.rpartition(".")[2]
    if isinstance(value, list):
        fields = fields.union(*(fields_of(each, f"{path}[]") for each in value))
    if isinstance(value, dict) and name not in _CASES:
        for key, each in value.items():
            fields |= fields_of(each, f"{path}.{'*' if name in _KEYED_BY_DATA else key}")
    return fields


def describe(member):
    """A function's parameters, or a class's attributes."""
    if not isinstance(member, type):
        parameters = inspect.signature(member).parameters.values()
        return [
            f"{each.kind.name.lower()} {each.replace(annotation=each.empty)}" for each in parameters
        ]
    fields = dataclasses.fields(member) if dataclasses.is_dataclass(member) else []
    return sorted(
        {each.name for each in fields}
        | {n for n in dir(member) if n[0] != "_"} - set(dir(Exception))
    )


class Recorder:
    def __init__(self, checkout, scratch):
        self._checkout = checkout
        self._scratch = scratch

    def run(self, line, folder):
        command = [self._checkout / "build/default/bin/rankcheck", *line.split()]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    def flags_of(self, command):
        starts = re.findall(r"^ +(-[-\w]+)(?:, +(--[-\w]+))?", self.help_of(command), re.MULTILINE)
        flags = dict.fromkeys(flag for pair in starts for flag in pair)
        return [each for each in flags if each not in ("", "-h", "--help")]

    def help_of(self, command):
        return self.run(f"{command} --help", self._scratch).stdout

    def store_files(self, project):
        """Returns each report's exit status. The paths are as though from another machine."""
        work = shutil.copytree(project, self._scratch / "project")
        self.run(REPORTS["fuzz"], work)
        findings = " ".join(map(str, work.glob("corpus/findings/*/*.json")))
        self.run(f"corpus accept {findings} --reason upstream", work).check_returncode()
        (work / "reports").mkdir()
        statuses = {
            name: self.run(f"{line} --json reports/{name}.json", work).returncode
            for name, line in REPORTS.items()
        }
        kept = [*work.glob("corpus/findings/*/*.json"), *work.glob("reports/*.json")]
        kept += [
            min(each.glob("*.json")) for each in work.glob("corpus/*") if any(each.glob("*.json"))
        ]
        places = {work: "project", self._checkout: "rankcheck", sys.prefix: "environment"}
        for path in kept:
            text = path.read_text()
            for place, name in places.items():
                text = text.replace(str(place), f"/home/user/{name}")
            copy = project / path.relative_to(work)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text)
        return statuses

    def outcome_of(self, line, project):
        work = shutil.copytree(project, Path(tempfile.mkdtemp(dir=self._scratch)) / "project")
        status = self.run(f"{line} --json out.json", work).returncode
        report = json.loads((work / "out.json").read_text()) if status != 4 else None
        return status, report


def record(checkout, folder):
    project = folder / "project"
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(checkout, Path(scratch).resolve())
        interface = {
            "flags": {each: " ".join(recorder.flags_of(each)) for each in COMMANDS},
            "python": {name: describe(getattr(rankcheck, name)) for name in rankcheck.__all__},
            "built_ins": [
                each["name"] for each in recorder.outcome_of("list", project)[1]["subjects"]
            ],
            "report_statuses": recorder.store_files(project),
            "runs": {},
        }
        seen = {}  # A field is held to the first run of its command that has it.
        finding = min(project.glob("corpus/findings/*/*.json")).relative_to(project)
        for line in [*RUNS, f"corpus accept {finding} --reason again"]:
            status, report = recorder.outcome_of(line, project)
            known = seen.setdefault(next(filter(line.startswith, COMMANDS)), set())
            fields = fields_of(report) - known
            known |= fields
            typed = {each.partition(":")[0] for each in fields if ":" in each}
            interface["runs"][line] = {"status": status, "fields": sorted(fields - typed - {""})}
    (folder / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    record(*(Path(each).resolve() for each in sys.argv[1:]))
