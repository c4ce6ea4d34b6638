"""Runs the checks that need a GPU, in stages. With no stage named, it runs them all.

Exits 0 if each of those stages passed, 1 if one failed, 2 if interrupted, 4 on misuse, and 5 if
none failed but one could not run.
"""

import argparse
import contextlib
import functools
import shutil
import signal
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from install import STATE, Program, install, installed_program, require_nccl
from machine import CPU, GLOO, Machine, gpu_venues, probe_machine
from reports import Outcome, StageReport, StepReport, summarise
from stages import STAGES, Suite
from steps import CannotRun, Failed, Step, Workplace

BUILD = "build"
ALL_STAGES = [BUILD, *STAGES]
# Leaves a minute of ten for starting and ending.
STAGE_SECONDS = 540

FAILED, INTERRUPTED, MISUSE, NOT_RUN = 1, 2, 4, 5


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISUSE, f"ci/gpu: {message}\n")


def parse_arguments() -> argparse.Namespace:
    claims = {BUILD: "pip installs this tree under build/gpu/, with NCCL if PyTorch has CUDA."}
    claims |= {name: str(stage.__doc__) for name, stage in STAGES.items()}
    parser = Parser(
        prog="ci/gpu",
        description=__doc__,
        epilog="stages:\n" + "\n".join(f"  {name:16}{claim}" for name, claim in claims.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE")
    add("--rehearse", action="store_true", help="run on the CPU and Gloo, with fewer cases")
    add("--reports", type=Path, metavar="DIR", help="default: build/gpu/reports, or rehearsal")
    add("--program", metavar="PATH", help="check this rankcheck, and build none")
    add("--limit", type=float, default=STAGE_SECONDS, metavar="SECONDS", help="for each stage")
    arguments = parser.parse_intermixed_args()
    for stage in arguments.stages:
        if stage not in ALL_STAGES:
            parser.error(f"{stage} is no stage; write {', '.join(ALL_STAGES)}")
    if not arguments.limit > 0:
        parser.error("--limit must be above 0")
    if arguments.program:
        if BUILD in arguments.stages:
            parser.error("--program leaves nothing to build")
        if not shutil.which(arguments.program):
            parser.error(f"--program: {arguments.program} is no program")
    named = arguments.stages or (STAGES if arguments.program else ALL_STAGES)
    arguments.stages = [stage for stage in ALL_STAGES if stage in named]
    default = STATE / ("rehearsal" if arguments.rehearse else "reports")
    arguments.reports = (arguments.reports or default).resolve()
    try:
        arguments.reports.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--reports: {error}")
    return arguments


def run_step(step: Step, place: Workplace) -> StepReport:
    started = time.monotonic()
    place.folder.mkdir()
    try:
        outcome, detail = Outcome.PASSED, step.action(place)
    except Failed as failure:
        outcome, detail = Outcome.FAILED, str(failure)
    except Exception as error:  # A broken report must not cost the other steps their turn.
        traceback.print_exc()
        outcome, detail = Outcome.FAILED, repr(error)
    return StepReport(step.name, outcome, round(time.monotonic() - started, 1), detail)


class Runner:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.folder: Path = arguments.reports
        self.is_rehearsal: bool = arguments.rehearse
        self.limit: float = arguments.limit
        self.given_program = arguments.program and shutil.which(arguments.program)

    @functools.cached_property
    def machine(self) -> Machine:
        return probe_machine()

    def program(self) -> Program:
        if not self.given_program:
            return installed_program(self.machine)
        path = Path(self.given_program).absolute()
        return Program(path, identity=str(path))

    def identity(self) -> str | None:
        with contextlib.suppress(CannotRun):
            return self.program().identity
        return None

    def steps_of(self, stage: str) -> list[Step]:
        if stage == BUILD:
            nccl = [Step("nccl", require_nccl)] if self.machine.cuda else []
            return [Step("pip", functools.partial(install, self.machine)), *nccl]
        venues = [CPU, GLOO] if self.is_rehearsal else gpu_venues(self.machine)
        return STAGES[stage](Suite(self.program(), venues, self.is_rehearsal))

    def begin(self, stage: str) -> StageReport:
        """Replaces the stage's old report, so that a run that is killed leaves no pass behind."""
        shutil.rmtree(self.folder / stage, ignore_errors=True)
        (self.folder / stage).mkdir()
        report = StageReport(stage, self.is_rehearsal)
        report.save(self.folder)
        return report

    def run(self, report: StageReport) -> None:
        print(report.stage, flush=True)
        try:
            steps = self.steps_of(report.stage)
        except CannotRun as lack:
            report.outcome, report.reason = Outcome.NOT_RUN, str(lack)
            print(f"  not run: {lack}", flush=True)
        else:
            # A rehearsal of a given program has no use for this Python's PyTorch.
            if not (self.is_rehearsal and self.given_program):
                report.machine = asdict(self.machine)
            self.run_steps(steps, report)
            report.program = self.identity()
            passed = all(step.outcome is Outcome.PASSED for step in report.steps)
            report.outcome = Outcome.PASSED if passed else Outcome.FAILED
        report.save(self.folder)

    def run_steps(self, steps: list[Step], report: StageReport) -> None:
        end = time.monotonic() + self.limit
        for index, step in enumerate(steps):
            now = time.monotonic()
            # The build has no limit: if it is cut off, it goes on when it is run again.
            deadline = None if report.stage == BUILD else now + (end - now) / (len(steps) - index)
            place = Workplace(self.folder / report.stage / step.name, deadline)
            done = run_step(step, place)
            report.steps.append(done)
            report.save(self.folder)
            print(f"  {done.name} {done.outcome.value} in {done.seconds:.0f} s: {done.detail}")
            if done.outcome is Outcome.FAILED and place.log.exists():
                print(f"    see {place.log}")
            sys.stdout.flush()


def main() -> int:
    arguments = parse_arguments()
    runner = Runner(arguments)
    # Steps have process groups of their own, so they end only if this process ends them.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    reports = [runner.begin(stage) for stage in arguments.stages]
    with contextlib.suppress(KeyboardInterrupt):
        for report in reports:
            runner.run(report)
    summary = summarise(runner.folder, ALL_STAGES, runner.is_rehearsal, runner.identity())
    print(f"\n{summary}\nThe reports are in {runner.folder}")
    outcomes = {report.outcome for report in reports}
    if Outcome.UNFINISHED in outcomes:
        return INTERRUPTED
    if Outcome.FAILED in outcomes:
        return FAILED
    return NOT_RUN if Outcome.NOT_RUN in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
