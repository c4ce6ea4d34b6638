"""Finds the smallest error that 200 cases catch in each dtype, for docs/measurements.md."""

import argparse
import bisect

from program import ROOT, run

SUBJECTS = ROOT / "bench/scaled_losses.py"


def smallest_caught(names: list[str], dtype: str, seeds: int) -> str:
    """`names` go from the smallest error to the largest. All seeds must catch it."""

    def is_caught(name: str) -> bool:
        # Other properties run the subject in float64, whatever the case's dtype.
        flags = ["--dtypes", dtype, "--properties", "value,gradient", "--no-explain"]
        return all(
            run("check", f"{SUBJECTS}::{name}", "--seed", seed, *flags)[0]["verdict"] == "fail"
            for seed in range(1, seeds + 1)
        )

    first = bisect.bisect_left(names, True, key=is_caught)
    return names[first].partition("_")[2] if first < len(names) else "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    names = [each["name"] for each in run("list", SUBJECTS)]
    ladders = [[each for each in names if each.startswith(what)] for what in ("loss", "gradient")]
    print("| | Loss | Gradient |\n|---|--:|--:|")
    for dtype in ("float64", "float32", "float16", "bfloat16"):
        loss, gradient = (smallest_caught(ladder, dtype, seeds) for ladder in ladders)
        print(f"| {dtype} | {loss} | {gradient} |", flush=True)


if __name__ == "__main__":
    main()
