"""Settles by emulation that a correct program is correct, and whether its twin really differs."""

import math
from random import Random

import torch

from programs.emulation import Batch, emulate, load
from programs.fake_dist import Mismatch

ROUNDING = 1e-8  # What a correct program may be off by in float64.
# A twin that is off by less is as good as right in that dtype. For the half dtypes, these are the
# errors that rankcheck undertakes to catch.
LEAST_DIFFERENCE = {"float64": 1e-6, "float32": 1e-4, "float16": 0.01, "bfloat16": 0.02}
# Ranks, the most rows on a rank, and steps. The later ones are tried while the twin seems right.
_SHAPES = ((2, 3, 2), (3, 2, 3), (4, 4, 1), (2, 2, 6), (9, 2, 1), (2, 40, 1))
_ALWAYS = 2
# A tensor that should be zero, such as the gradient of a bias before a norm, is held to this size.
_LEAST_SIZE = 1e-3


class GeneratorFault(Exception):
    """A program that was written to be correct is not."""


def difference(pair):
    """The twin's largest relative error against the single device. Checks the correct program."""
    _, declaration = load(pair.correct)
    largest = 0.0
    for index, shape in enumerate(_SHAPES):
        if index >= _ALWAYS and really_differs(pair, largest):
            break
        steps = _steps(Random(f"{pair.number}/{index}"), declaration, *shape)
        for half_paths in (False, True)[: 1 + pair.has_half_path]:
            batch = Batch(steps, d=3 + index % 2, seed=index, half_paths=half_paths)
            expected = emulate(pair.single, batch, on_one_device=True)
            error = _error(emulate(pair.correct, batch), expected)
            if error > ROUNDING:
                raise GeneratorFault(f"off by {error:.1e} on {batch}:\n{pair.correct.text}")
            largest = max(largest, _error_of_twin(pair.twin, batch, expected))
    return largest


def _error_of_twin(twin, batch, expected):
    try:
        return _error(emulate(twin, batch), expected)
    except Mismatch:
        return math.inf
    except RuntimeError as error:
        if "does not require grad" in str(error):  # The fault cut the loss's only gradient.
            return math.inf
        raise


def really_differs(pair, error):
    return error >= LEAST_DIFFERENCE[pair.finest_dtype]


def check_runs_in_its_dtypes(pair):
    """Emulation in float64 would not show a clash of dtypes, or an overflow."""
    _, declaration = load(pair.correct)
    steps = _steps(Random(pair.number), declaration, 2, 3, 2)
    for dtype in set(declaration.get("dtypes", LEAST_DIFFERENCE)) - {"float64"}:
        held = emulate(pair.correct, Batch(steps, d=4, dtype=getattr(torch, dtype)))
        if not all(each.isfinite().all() for ranks in held.values() for each in ranks):
            raise GeneratorFault(f"not finite in {dtype}:\n{pair.correct.text}")


def _steps(random, declaration, ranks, most, count):
    def shards(step):
        if not (declaration.get("uneven") or declaration.get("empty")):
            return (most - step % 2,) * ranks
        least = 0 if declaration.get("empty") and ranks > 2 else 1
        rows = [least, most, *(random.randint(1, most) for _ in range(ranks - 2))]
        return tuple(random.sample(rows, ranks))

    return tuple(map(shards, range(count)))


def _error(held, expected):
    if held.keys() != expected.keys():
        return math.inf
    worst = 0.0
    for key, (right,) in expected.items():
        off = (torch.stack(held[key]) - right).abs().max().nan_to_num(math.inf, math.inf)
        worst = max(worst, float(off) / max(float(right.abs().max()), _LEAST_SIZE))
    return worst
