"""Measures time and memory at the sizes of real training, for docs/benchmarks.md.

Exits 1 if a target is missed. The largest model needs 16 GB, and runs only with --largest.
"""

import argparse
import sys

from program import ROOT, run_and_measure

ONE_CASE = ["--cases=1", "--seed=1", "--jobs=1"]


def model(layers: int, steps: int, width: int, dtype: str) -> list[str]:
    target = f"{ROOT}/bench/large_models.py::layers_{layers}_steps_{steps}"
    return [target, "--world-sizes=2", f"--dims=d={width}", f"--dtypes={dtype}"]


def measure(name: str, verdict: str, arguments: list[str]) -> tuple[float, float]:
    """Seconds and GB."""
    (result,), peak = run_and_measure("check", *arguments, *ONE_CASE)
    assert result["verdict"] == verdict, name
    print(f"| {name} | {result['seconds']:.1f} | {peak:.2f} |", flush=True)
    return result["seconds"], peak


def growth() -> list[tuple[str, float, float]]:
    """What ten times the data costs, in each direction."""
    print("\n| Ten times the | From | Time | Peak memory |\n|---|--:|--:|--:|")
    usual = {"rows": 40, "dims": 160, "steps": 3}
    targets = []

    def cost(rows: int, dims: int, steps: int) -> tuple[float, float]:
        target = f"{ROOT}/bench/large_models.py::narrow_steps_{steps}"
        sizes = ["--world-sizes=2", f"--rows={rows}", f"--dims=d={dims}", "--dtypes=float64"]
        (result,), peak = run_and_measure("check", target, *sizes, "--cases=32", *ONE_CASE[1:])
        assert result["verdict"] == "pass"
        return result["seconds"], peak

    seconds, peak = cost(**usual)
    for name, size in usual.items():
        more_seconds, higher_peak = cost(**usual | {name: 10 * size})
        print(f"| {name} | {size} | {more_seconds / seconds:.1f}x | {higher_peak / peak:.1f}x |")
        targets.append((f"Time with ten times the {name}", more_seconds / seconds, 10.0))
    return targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", action="store_true")
    arguments = parser.parse_args()
    print("| One case | Seconds | Peak GB |\n|---|--:|--:|")
    measure("1 million parameters, 3 steps, float64", "pass", model(10, 3, 316, "float64"))
    targets = []
    for steps, dtype in ((1, "float64"), (3, "float64"), (1, "float32"), (3, "float32")):
        name = f"10 million parameters, {steps} step{'s' * (steps > 1)}, {dtype}"
        targets.append((name, measure(name, "pass", model(10, steps, 1000, dtype))[1], 1.5))
    if arguments.largest:
        name = "100 million parameters, 3 steps, float64"
        targets.append((name, measure(name, "pass", model(100, 3, 1000, "float64"))[1], 16))
    large = ["--world-sizes=8", "--rows=256", "--dims=d=768", "--dtypes=float64"]
    passing, _ = measure("CLIP on 8 ranks of 256 rows, d=768", "pass", ["clip/local", *large])
    failing, _ = measure("The same with a fault", "fail", ["faulty/spliced_without_factor", *large])
    targets.append(("A failure, in passing cases", failing / passing, 10))
    measure("CLIP on 1,024 ranks", "pass", ["clip/local", "--world-sizes=1024"])
    targets += growth()
    missed = [f"{name}: {value:.2f}, above {most}" for name, value, most in targets if value > most]
    sys.exit("\n".join(["Missed:", *missed]) if missed else 0)


if __name__ == "__main__":
    main()
