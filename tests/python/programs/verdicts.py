"""Asks rankcheck about many programs at a time."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import warm_start

from programs import source

# A correct program gets this many cases. Most twins fail on their first, so they start with fewer.
CASES = 10
TWIN_CASES = 3
# What is then undecided gets more, up to a user's default check.
MORE_CASES = (40, 200)


@dataclass(frozen=True)
class Verdict:
    word: str  # pass, fail, inconclusive or error
    detail: str
    cases: int


def judge(correct, twins, seed, cases=CASES):
    """By name. A failure is final, and so is the pass of a correct program."""
    verdicts = _check(correct, seed, cases) | _check(twins, seed, TWIN_CASES)
    for more in MORE_CASES:
        undecided = [each for each in correct if verdicts[each.name].word == "inconclusive"]
        undecided += [
            each for each in twins if verdicts[each.name].word in ("pass", "inconclusive")
        ]
        verdicts |= _check(
            [each for each in undecided if verdicts[each.name].cases < more], seed, more
        )
    return verdicts


def _check(programs, seed, cases):
    if not programs:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "generated.py").write_text(source.file_of(programs, "Generated programs."))
        report = Path(folder, "report.json")
        flags = ["--seed", seed, "--cases", cases, "--jobs", 1, "--json", report]
        flags.append("--no-explain")
        status, text = warm_start.run(["check", "generated.py", *map(str, flags)], folder)
        if not report.exists() or status not in (0, 1, 4, 5):
            raise RuntimeError(f"rankcheck ended with status {status}:\n{text}")
        results = json.loads(report.read_text())["subjects"]
    return {each["name"]: Verdict(each["verdict"], _detail(each), cases) for each in results}


def _detail(result):
    findings = [f"{each['property']} ({each['cause']})" for each in result["findings"]]
    return ", ".join(findings) or " ".join((result["reason"] or "").split())
