"""Tests the oracle on generated programs: correct distributed losses, each with a faulty twin.

    python -m programs --pairs 1000 --seed 7    # With tests/python on the path.
    python -m programs --seed 7 --show 12       # Prints one pair, ready for rankcheck check.

| Files | Job |
|---|---|
| `compose`, `draft`, `source` | Draw a program, plant one fault, and write both out |
| `encoders`, `layers`, `state`, `terms`, `contrastive`, `endings` | The pieces, with their faults |
| `spellings`, `toolbox` | Ways to write a collective; the functions that programs call |
| `truth`, `emulation`, `fake_dist`, `fake_draws` | Settle what is right, without rankcheck |
| `verdicts`, `tally` | Ask rankcheck, and compare |
"""
