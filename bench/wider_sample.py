"""Counts the cases of the wider sample that killable mutants need, for docs/mutation.md.

The check is cut down to one case on one rank, so that most mutants reach that sample.
"""

import argparse
import statistics

from program import run

CASES_OF_CHECK = 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("targets", nargs="*", help="by default, the correct built-ins")
    arguments = parser.parse_args()
    weak = [f"--cases={CASES_OF_CHECK}", "--world-sizes=1", "--dtypes=float64", "--no-fixed-test"]
    subjects = run("mutate", *arguments.targets, *weak, "--seed", arguments.seed)
    mutants = [(each["name"], mutant) for each in subjects for mutant in each.get("mutants") or []]
    needed = sorted(
        (mutant["cases"] - CASES_OF_CHECK, name, mutant["id"])
        for name, mutant in mutants
        if mutant["status"] == "survived"
    )
    equivalent = sum(mutant["status"] == "equivalent" for _, mutant in mutants)
    counts = [count for count, _, _ in needed]
    print(f"{len(mutants)} mutants of {len({name for name, _ in mutants})} subjects")
    print(f"{equivalent} are equivalent, and the wider sample tells {len(needed)} from the subject")
    print(f"Cases needed: median {statistics.median(counts):.0f}, ", end="")
    print(f"99th percentile {statistics.quantiles(counts, n=100)[-1]:.0f}. The most:")
    for count, name, mutant in needed[-8:]:
        print(f"  {count}  {name}  {mutant}")


if __name__ == "__main__":
    main()
