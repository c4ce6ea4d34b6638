"""The result of a check, as typed data. The fields are those of the JSON report."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Finding:
    property: str
    cause: str
    tensor: str | None
    factor: str | None
    message: str
    case: dict[str, Any]
    case_file: Path | None
    script_file: Path | None
    axis: str | None = None
    places: tuple[dict[str, Any], ...] = ()  # Each with a file, a line and what was seen there.
    repair: str | None = None


@dataclass(frozen=True)
class Result:
    """True if the subject passed. As text, it is what the console would show."""

    name: str
    verdict: Literal["pass", "fail", "error", "inconclusive"]
    reason: str | None
    seed: int
    cases: int
    seconds: float
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    coverage: dict[str, Any] = field(repr=False)
    text: str = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.text)
