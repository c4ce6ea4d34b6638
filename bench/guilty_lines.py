"""Prints how often a finding names a mutant's own line, for docs/measurements.md."""

import argparse
from collections import defaultdict

from program import ROOT, run

TARGETS = [
    "open_clip_losses.py::local_loss_and_gather_with_grad",
    "open_clip_siglip.py::SigLipLoss[dist_impl=gather]",
    "new_loss.py::mended",
    "tensor_parallel.py::mended",
]


def row(name: str, ranks: list[int], digits: int = 0) -> str:
    shares = (sum(1 <= each <= most for each in ranks) / len(ranks) for most in (1, 3))
    return (
        f"| {name} | {len(ranks)} | " + " | ".join(f"{each:.{digits}%}" for each in shares) + " |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[ROOT / "examples" / t for t in TARGETS])
    parser.add_argument("flags", nargs="*", help="after --, flags for rankcheck mutate")
    arguments = parser.parse_args()
    flags = ["--locate", "--no-fixed-test", "--seed", 1, *arguments.flags]
    ranks: dict[str, list[int]] = defaultdict(list)
    for subject in run("mutate", *arguments.only, *flags):
        for mutant in subject["mutants"]:
            if "place_rank" in mutant:
                ranks[mutant["operator"]].append(mutant["place_rank"])
    print("| Operator | Killed | First place | Among the first three |\n|---|--:|--:|--:|")
    for name in sorted(ranks):
        print(row(f"`{name}`", ranks[name]))
    print(row("All", [rank for each in ranks.values() for rank in each], digits=1))


if __name__ == "__main__":
    main()
