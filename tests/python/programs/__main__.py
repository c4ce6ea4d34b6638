"""Tests rankcheck on generated pairs. Exits 1 unless every correct program passes, and 99% of the
twins that really differ fail."""

import argparse
import os
import sys
from pathlib import Path

import torch

from programs import compose, source, tally, verdicts


def main():
    parser = argparse.ArgumentParser(prog="python -m programs", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="the pairs to judge")
    parser.add_argument("--cases", type=int, default=verdicts.CASES, help="for a correct one")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--out", type=Path, help="a folder for the programs that were misjudged")
    parser.add_argument("--show", type=int, metavar="N", help="print this pair, and judge nothing")
    flags = parser.parse_args()
    if flags.show is not None:
        pair = compose.draw(flags.seed, flags.show)
        print(source.file_of([pair.correct, pair.twin], f"The twin's fault: {pair.fault.value}."))
        return 0

    def keep_mistakes(so_far):
        print(f"{so_far.correct.total()} pairs, {len(so_far.mistakes)} misjudged", file=sys.stderr)
        for each in so_far.mistakes if flags.out else ():
            flags.out.mkdir(parents=True, exist_ok=True)
            (flags.out / f"seed_{flags.seed}_{each.program.name}.py").write_text(each.file())

    torch.set_num_threads(1)
    numbers = flags.only or range(flags.pairs)
    result = tally.run(flags.seed, numbers, flags.cases, flags.jobs, keep_mistakes)
    print(f"{result}\nSeed: {flags.seed}")
    return 0 if result.meets_target() else 1


if __name__ == "__main__":
    sys.exit(main())
