"""Checks every planted fault under many seeds, and prints the table of docs/measurements.md.

Exits 1 if a fault is caught with its cause for under 95% of the seeds, or shrinks to its known
smallest case in under 95% of those runs.
"""

import argparse
import itertools
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from program import run

WANTED_SHARE = 0.95


def is_caught(result: dict[str, Any], planted: dict[str, Any]) -> bool:
    found = [(each["property"], each["cause"]) for each in result["findings"]]
    if found != [(planted["property"], planted["cause"])]:
        return False
    return planted["axis"] in (None, result["findings"][0]["axis"])


def is_smallest(case: dict[str, Any], planted: dict[str, Any]) -> bool:
    return case["rows"] == planted["rows"] and case["dims"].items() >= planted["dims"].items()


def one_of_each_cause(faults: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Of each cause, the fault that needs the fewest cases."""
    names: dict[str, str] = {}
    for name in sorted(faults, key=lambda name: faults[name]["cases"]):
        names.setdefault(faults[name]["cause"], name)
    return {name: faults[name] for name in names.values()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["faulty/*"], metavar="TARGET")
    parser.add_argument("flags", nargs="*", help="after --, flags for rankcheck check")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--one-of-each-cause", action="store_true")
    arguments = parser.parse_args()
    faults = {each["name"]: each["planted"] for each in run("list", *arguments.only)}
    if arguments.one_of_each_cause:
        faults = one_of_each_cause(faults)
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in faults}

    def check(cases: int, seed: int) -> list[dict[str, Any]]:
        names = [name for name, planted in faults.items() if planted["cases"] == cases]
        flags = ["--seed", seed, "--cases", cases, "--no-places", *arguments.flags]
        return [result | {"seed": seed} for result in run("check", *names, *flags)]

    budgets = {planted["cases"] for planted in faults.values()}
    runs = itertools.product(budgets, range(1, arguments.seeds + 1))
    # Shrinking uses one worker, so two runs at a time fill the cores.
    with ThreadPoolExecutor(2) as pool:
        for result in itertools.chain.from_iterable(pool.map(lambda each: check(*each), runs)):
            results[result["name"]].append(result)

    print("| Fault | Property | Cause | Caught | Cases to find | Smallest case | Reached |")
    print("|---|---|---|---|---|---|---|")
    missed = []
    for name, planted in faults.items():
        caught = [each["findings"][0] for each in results[name] if is_caught(each, planted)]
        reached = sum(is_smallest(finding["case"], planted) for finding in caught)
        counts = [finding["cases_to_find"] for finding in caught] or [0]
        dims = "".join(f", {dim}={size}" for dim, size in planted["dims"].items())
        print(
            f"| `{name.removeprefix('faulty/')}` | {planted['property']} | {planted['cause']} "
            f"| {len(caught)} | {statistics.median_low(counts)} ({max(counts)}) "
            f"| {planted['rows']}{dims} | {reached} |"
        )
        if len(caught) < WANTED_SHARE * arguments.seeds or reached < WANTED_SHARE * len(caught):
            missed.append(name)
        for result in results[name]:
            findings = result["findings"]
            if not (is_caught(result, planted) and is_smallest(findings[0]["case"], planted)):
                found = [
                    (f["property"], f["cause"], f["axis"], f["case"]["rows"], f["case"]["dims"])
                    for f in findings
                ]
                print(f"{name}, seed {result['seed']}: {found}", file=sys.stderr)
    print(flush=True)
    if missed or not faults:
        sys.exit(f"{len(missed)} of {len(faults)} faults fall short: {', '.join(missed)}")
    print(f"All {len(faults)} faults are caught, and shrink to their smallest cases.")


if __name__ == "__main__":
    main()
