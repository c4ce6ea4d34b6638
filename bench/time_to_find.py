"""Times `fuzz` and plain `check` on the rare faults, and prints the table of docs/benchmarks.md.

Each run has one worker and an empty folder. Runs go side by side, one for each core.
"""

import argparse
import math
import os
import statistics
from concurrent.futures import ThreadPoolExecutor

from program import ROOT, build, run

TARGETS = [ROOT / "build/default/lib/librare_faults.so", ROOT / "bench/rare_faults.py"]
HELD_OUT = [ROOT / "bench/held_out_faults.py"]


def seconds_to_find(command: str, target: str, seed: int, limit: float) -> float:
    (result,) = run(command, target, "--seed", seed, "--time", limit, "--jobs", 1, "--exit-first")
    return min((each["seconds_to_find"] for each in result["findings"]), default=math.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--commands", nargs="+", default=["fuzz", "check"])
    parser.add_argument("--held-out", action="store_true", help="faults that it was not tuned on")
    arguments = parser.parse_args()
    build("rare_faults")
    files = HELD_OUT if arguments.held_out else TARGETS
    faults = {each["name"]: file for file in files for each in run("list", file)}
    print("| Fault | Command | Found | Median | Seconds, by seed |\n|---|---|---|---|---|")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = {
            (name, command): [
                pool.submit(seconds_to_find, command, f"{file}::{name}", seed, arguments.seconds)
                for seed in range(1, arguments.seeds + 1)
            ]
            for name, file in faults.items()
            for command in arguments.commands
        }
        for (name, command), futures in runs.items():
            times = [each.result() for each in futures]
            median, *each = (
                f"{time:.0f}" if time < math.inf else "none"
                for time in (statistics.median(times), *times)
            )
            found = sum(map(math.isfinite, times))
            print(f"| `{name}` | {command} | {found} | {median} | {', '.join(each)} |", flush=True)


if __name__ == "__main__":
    main()
