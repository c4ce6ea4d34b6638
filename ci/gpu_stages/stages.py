"""The stages that follow the build, and what each must find."""

import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from install import Program
from machine import CPU, REAL_RANKS, Venue
from steps import ROOT, Failed, Step, Workplace

Subject = dict[str, Any]

SUBJECTS = Path(__file__).resolve().parent / "subjects"
NEW_LOSS = ROOT / "examples/new_loss.py"
SCALED = "gradient scaled"
# Of a step's time. A slow GPU then gives fewer cases, and not a time-out.
SEARCH_SHARE = 0.7
# Gloo has no all_to_all of lists in PyTorch 2.11, and rankcheck rightly reports that as a finding.
GLOO_REFUSAL = "Backend gloo does not support alltoall"


def _answer(subject: Subject) -> str:
    found = ", ".join(f"{each['property']} {each['cause']}" for each in subject["findings"])
    return found or str(subject["verdict"])


def _is_refused(subject: Subject) -> bool:
    return [GLOO_REFUSAL in each["message"] for each in subject["findings"]] == [True]


def _count_cases(subjects: list[Subject]) -> str:
    cases = [each["cases"] for each in subjects]
    failing = sum(each["verdict"] == "fail" for each in subjects)
    return (
        f"subjects: {len(subjects)}; failing as they should: {failing}; "
        f"cases: {sum(cases)}, and at least {min(cases)} each"
    )


def _rates(subjects: list[Subject]) -> str:
    rates = (f"{each['name']} {each['cases'] / each['seconds']:.1f}" for each in subjects)
    return "cases a second: " + ", ".join(rates)


@dataclass(frozen=True)
class Suite:
    program: Program
    venues: list[Venue]
    is_rehearsal: bool

    def cases(self, venue: Venue, *, simulated: int, real: int) -> list[str]:
        """The flags of a search. A rehearsal takes a fifth of the cases."""
        count = (real if venue.is_real else simulated) // (5 if self.is_rehearsal else 1)
        sizes = [f"--world-sizes=1-{REAL_RANKS}"] if venue.is_real else []
        return [f"--cases={count}", *sizes]

    def step(
        self,
        name: str,
        venue: Venue,
        arguments: Sequence[object],
        faults: Mapping[str, str] | None = None,
        describe: Callable[[list[Subject]], str] = _count_cases,
    ) -> Step:
        """Runs rankcheck. The subjects in `faults` must have that finding, and all others pass."""

        def action(place: Workplace) -> str:
            file = place.folder / "rankcheck.json"
            command = [self.program.path, *arguments, *venue.flags, "--seed=1"]
            # A search for faults that is cut short would miss them.
            if not faults and not any(str(word).startswith("--time=") for word in arguments):
                command.append(f"--time={math.ceil(SEARCH_SHARE * place.seconds_left())}s")
            status = place.run([*command, "--out=cases", "--json", file], self.program.variables)
            if not file.exists():
                raise Failed(f"exit status {status}, with no report: {place.last_line()}")
            report = json.loads(file.read_text())
            refused = [each["name"] for each in report["subjects"] if _is_refused(each)]
            subjects = [each for each in report["subjects"] if each["name"] not in refused]
            got = {each["name"]: _answer(each) for each in subjects}
            wanted = dict.fromkeys(got, "pass") | dict(faults or {})
            if wrong := [name for name in wanted if got.get(name) != wanted[name]]:
                lines = (f"{n}: {got.get(n, 'missing')}, in place of {wanted[n]}" for n in wrong)
                raise Failed("; ".join(lines))
            if not got or status != (1 if faults or refused else 0):
                raise Failed(f"exit status {status}, with {len(got)} subjects")
            if report["backend"] != venue.backend:
                raise Failed(f"it ran on {report['backend']}, in place of {venue.backend}")
            return describe(subjects) + "".join(f"; this Gloo lacks {name}" for name in refused)

        return Step(f"{name}-{venue.name}", action)


def smoke(suite: Suite) -> list[Step]:
    """A correct subject passes and a wrong one fails, in C++ and in Python."""
    planted = "faulty/spliced_without_factor"
    arguments = ["check", "clip/local", planted, NEW_LOSS, "--cases=10", "--world-sizes=2"]
    faults = {planted: SCALED, "first_try": SCALED}
    return [
        *(suite.step("check", venue, arguments, faults) for venue in suite.venues),
        suite.step("fuzz", CPU, ["fuzz", "clip/local", "--time=2s", "--jobs=1"]),
    ]


def conformance(suite: Suite) -> list[Step]:
    """Every collective gives what its definition says."""
    check = ["check", ROOT / "tests/python/subjects/conformance.py", "--strict"]
    return [
        suite.step("collectives", venue, [*check, *suite.cases(venue, simulated=100, real=50)])
        for venue in suite.venues
    ]


def built_ins(suite: Suite) -> list[Step]:
    """All correct built-in subjects pass."""
    return [
        suite.step("check", venue, ["check", *suite.cases(venue, simulated=200, real=50)])
        for venue in suite.venues
    ]


def _batch_norm_kernels(suite: Suite) -> Step:
    def action(place: Workplace) -> str:
        script = [sys.executable, Path(__file__).resolve().parent / "batch_norm_kernels.py"]
        flags = ["--rehearse"] if suite.is_rehearsal else []
        if place.run([*script, *flags], {"PYTHONPATH": str(ROOT / "python")}):
            raise Failed(place.last_line())
        return place.last_line()

    return Step("kernels", action)


def sync_batch_norm(suite: Suite) -> list[Step]:
    """PyTorch's nn.SyncBatchNorm passes. A rehearsal checks a substitute, written in Python."""
    target, name, remark = str(ROOT / "examples/sync_batch_norm.py"), "pytorch", ""
    if suite.is_rehearsal:
        target, name = f"{ROOT}/tests/python/subjects/families.py::SyncBatchNorm", "substitute"
        remark = "; nn.SyncBatchNorm refuses CPU tensors, and was NOT run"
    # Apart, so that a fault in half precision does not hide the verdict on the others.
    precisions = {"full": "--dtypes=fp64,fp32", "half": "--dtypes=fp16,bf16"}
    checks = [
        suite.step(
            f"{name}-{precision}",
            venue,
            ["check", target, dtypes, *suite.cases(venue, simulated=300, real=100)],
            describe=lambda subjects: _count_cases(subjects) + remark,
        )
        for venue in suite.venues
        for precision, dtypes in precisions.items()
    ]
    return [_batch_norm_kernels(suite), *checks]


def planted_faults(suite: Suite) -> list[Step]:
    """Planted faults are found with their causes, and shrunk to their smallest cases."""

    def step(venue: Venue) -> Step:
        def action(place: Workplace) -> str:
            script = [sys.executable, ROOT / "bench/planted_faults.py", "--seeds=1"]
            if venue.is_real or suite.is_rehearsal:
                script.append("--one-of-each-cause")
            variables = suite.program.variables | {"RANKCHECK_PROGRAM": str(suite.program.path)}
            if place.run([*script, "--", *venue.flags], variables):
                raise Failed(place.last_line())
            return place.last_line()

        return Step(f"faults-{venue.name}", action)

    return [step(venue) for venue in suite.venues]


def open_subjects(suite: Suite) -> list[Step]:
    """Python subjects that belong to no family pass, and their broken twins fail."""
    losses = [ROOT / "examples/accumulation.py", SUBJECTS / "open_losses.py"]
    faults = {
        "accumulated": SCALED,
        "Classifier[broken=True]": "value unweighted",
        "CentredDistillation[broken=True]": "state scaled",
    }
    steps = []
    for venue in suite.venues:
        cases = suite.cases(venue, simulated=25, real=25)
        steps.append(suite.step("habits", venue, ["check", SUBJECTS / "cuda_habits.py", *cases]))
        cases = suite.cases(venue, simulated=200, real=100)
        steps.append(suite.step("losses", venue, ["check", *losses, *cases], faults))
    return steps


def speed(suite: Suite) -> list[Step]:
    """Cases a second on one worker, beside the CPU's. It has no target, but the cases must pass."""
    check = ["check", "clip/local", f"{NEW_LOSS}::mended", "--properties=value,gradient"]
    check += [f"--world-sizes={REAL_RANKS}", "--dtypes=float64", "--jobs=1"]
    check.append("--time=3s" if suite.is_rehearsal else "--time=20s")
    sizes = {"small": ["--rows=4", "--dims=d=16"], "large": ["--rows=128", "--dims=d=128"]}
    return [
        suite.step(size, venue, [*check, *flags], describe=_rates)
        for size, flags in sizes.items()
        for venue in dict.fromkeys([CPU, *suite.venues])
    ]


STAGES: dict[str, Callable[[Suite], list[Step]]] = {
    "smoke": smoke,
    "conformance": conformance,
    "built-ins": built_ins,
    "syncbn": sync_batch_norm,
    "planted-faults": planted_faults,
    "open-subjects": open_subjects,
    "speed": speed,
}
