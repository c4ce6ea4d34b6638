"""Each stage's report, and the summary of all that a folder holds."""

import enum
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


class Outcome(str, enum.Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    NOT_RUN = "not run"
    UNFINISHED = "unfinished"


@dataclass
class StepReport:
    name: str
    outcome: Outcome
    seconds: float
    detail: str


@dataclass
class StageReport:
    stage: str
    is_rehearsal: bool
    outcome: Outcome = Outcome.UNFINISHED
    # Why the stage did not run.
    reason: str = ""
    program: str | None = None
    machine: dict[str, object] | None = None
    steps: list[StepReport] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        partial = folder / self.stage / "report.part"
        partial.write_text(json.dumps(asdict(self), indent=2) + "\n")
        partial.rename(partial.with_suffix(".json"))


def _load(folder: Path, stage: str) -> StageReport | None:
    file = folder / stage / "report.json"
    if not file.exists():
        return None
    report = json.loads(file.read_text())
    steps = [StepReport(**each | {"outcome": Outcome(each["outcome"])}) for each in report["steps"]]
    return StageReport(**report | {"outcome": Outcome(report["outcome"]), "steps": steps})


def _row(stage: str, report: StageReport | None, is_rehearsal: bool, program: str | None) -> str:
    if report is None:
        return f"| {stage} | not run | | |"
    if report.is_rehearsal != is_rehearsal:
        kind = "a rehearsal" if report.is_rehearsal else "a run on a GPU"
        return f"| {stage} | not run | | its report is of {kind} |"
    if report.outcome is Outcome.PASSED and report.program != program:
        return f"| {stage} | not run | | its report is of another build |"
    names = ", ".join(
        step.name
        for step in report.steps
        if report.outcome is Outcome.PASSED or step.outcome is not Outcome.PASSED
    )
    seconds = sum(step.seconds for step in report.steps)
    return f"| {stage} | {report.outcome.value} | {seconds:.0f} | {report.reason or names} |"


def summarise(folder: Path, stages: list[str], is_rehearsal: bool, program: str | None) -> str:
    """Takes in earlier commands' reports too, and writes summary.md."""
    title = "A rehearsal on the CPU and Gloo. No GPU was used." if is_rehearsal else "CUDA and NCCL"
    lines = [title, "", "| Stage | Outcome | Seconds | Steps, or why not |", "|---|---|--:|---|"]
    lines += [_row(stage, _load(folder, stage), is_rehearsal, program) for stage in stages]
    text = "\n".join(lines) + "\n"
    (folder / "summary.md").write_text(text)
    return text
