"""Times rankcheck beside its peers, and prints the tables of docs/benchmarks.md.

Exits 1 if a target is missed. Flags after -- go to every run of rankcheck, as in --device cuda.
"""

import argparse
import functools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from program import ROOT, build, run, run_and_measure

EXAMPLE = ROOT / "examples/open_clip_losses.py"
PLAIN = str(ROOT / "build/default/lib/libplain_clip.so")
OPEN_CLIP = f"{EXAMPLE}::local_loss_and_gather_with_grad"
CASE = ["--world-sizes=4", "--rows=4", "--dims=d=16", "--dtypes=float64"]
PROPERTIES = "--properties=value,gradient"


def printed_by(*command: object) -> float:
    return float(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))


def peer(name: str, cases: int) -> float:
    return printed_by(sys.executable, ROOT / "bench/peers.py", name, cases)


def rate(flags: list[str], target: str, cases: int, jobs: int) -> float:
    (result,) = run("check", target, *CASE, PROPERTIES, "--cases", cases, "--jobs", jobs, *flags)
    assert result["verdict"] == "pass"
    return float(cases / result["seconds"])


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def medians(rounds: int, measures: dict[str, Callable[[], float]], unit: str) -> list[float]:
    """Each round takes every measure once, so that a slow spell hits them all."""
    taken = [[measure() for measure in measures.values()] for _ in range(rounds)]
    values = [statistics.median(each) for each in zip(*taken, strict=True)]
    print(f"| | {unit} | Range |\n|---|--:|--:|")
    for name, value, each in zip(measures, values, zip(*taken, strict=True), strict=True):
        form = f",.{0 if value > 20 else 2}f"
        print(f"| {name} | {value:{form}} | {min(each):{form}} to {max(each):{form}} |")
    print(flush=True)
    return values


def print_scaling(flags: list[str]) -> float:
    """Returns the peak memory with 512 ranks, in GB."""
    print("| Ranks | Rows a rank | Numbers gathered | ms a case | µs a number | Peak MB |")
    print("|--:|--:|--:|--:|--:|--:|")
    peaks = {}
    for ranks, rows, cases in ((8, 1, 400), (64, 1, 20), (512, 1, 2), (8, 4, 400), (8, 40, 40)):
        sizes = [f"--world-sizes={ranks}", f"--rows={rows}", *CASE[2:], f"--cases={cases}"]
        arguments = ["check", "clip/local", *sizes, PROPERTIES, "--jobs=1", "--seed=1", *flags]
        (result,), peaks[ranks] = run_and_measure(*arguments)
        each = result["seconds"] / cases
        numbers = 2 * ranks * ranks * rows * 16
        print(
            f"| {ranks} | {rows} | {numbers:,} | {each * 1e3:,.1f} | {each * 1e6 / numbers:.2f} "
            f"| {peaks[ranks] * 1e3:,.0f} |"
        )
    print()
    return peaks[512]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    build("bare_clip", "plain_clip")
    own = functools.partial(rate, arguments.flags)
    spawning = functools.cache(lambda: peer("spawn", 1))
    rates = {
        "The bare C++ arithmetic": lambda: printed_by(ROOT / "build/default/bin/bare_clip"),
        "The same as a C++ subject, one worker": lambda: own(PLAIN, 3000, 1),
        "The same, two workers": lambda: own(PLAIN, 6000, 2),
        "`clip/local`, which also takes uneven shards, one worker": lambda: own(
            "clip/local", 2000, 1
        ),
        "open_clip's own work, with no communication and no check": lambda: peer("alone", 1000),
        "open_clip, one worker": lambda: own(OPEN_CLIP, 1000, 1),
        "open_clip, two workers": lambda: own(OPEN_CLIP, 2000, 2),
        "open_clip on PyTorch's threaded group": lambda: peer("threads", 500),
        "open_clip on PyTorch's LocalTensor": lambda: peer("local", 100),
        "open_clip on a standing Gloo pool": lambda: peer("gloo", 200),
        "open_clip with `mp.spawn` for each case": spawning,
    }
    bare, cpp, cpp_2, built_in, _, python, python_2, threads, _, gloo, spawn = medians(
        arguments.rounds, rates, "Cases a second"
    )
    check = functools.partial(seconds_of, run, "check", *arguments.flags)
    importing = [sys.executable, "-c", "import os, open_clip.loss; os._exit(0)"]
    times = {
        "To a shrunk failure of a C++ subject": lambda: check("faulty/spliced_without_factor"),
        "To one of open_clip's default flags": lambda: check(f"{EXAMPLE}::default_flags"),
        "Importing open_clip by itself": lambda: seconds_of(subprocess.check_call, importing),
        "The default `check` of all built-ins": check,
    }
    cpp_fails, python_fails, imports, default = medians(arguments.rounds, times, "Seconds")
    targets = [
        ("A C++ subject's cost over its bare arithmetic", bare / cpp, "at most", 1.4),
        ("`clip/local`'s rate over the threaded group's", built_in / threads, "at least", 3.5),
        ("Python's rate over the threaded group's", python / threads, "at least", 1.6),
        ("Over the Gloo pool's", python / gloo, "at least", 2),
        ("Over `mp.spawn`'s", python / spawn, "at least", 500),
        ("Two workers over one, C++", cpp_2 / cpp, "at least", 1.8),
        ("Two workers over one, Python", python_2 / python, "at least", 1.8),
        ("Seconds to a failure, C++", cpp_fails, "at most", 2),
        ("Seconds beyond its imports, Python", python_fails - imports, "at most", 3),
        ("Seconds for the default `check`", default, "at most", 60),
        ("GB with 512 ranks", print_scaling(arguments.flags), "at most", 4),
    ]
    print("| | Measured | Target | |\n|---|--:|---|---|")
    missed = False
    for name, value, side, bound in targets:
        holds = value <= bound if side == "at most" else value >= bound
        missed |= not holds
        print(f"| {name} | {value:,.2f} | {side} {bound} | {'met' if holds else '**missed**'} |")
    sys.exit(missed)


if __name__ == "__main__":
    main()
