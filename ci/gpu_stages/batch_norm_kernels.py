"""Holds the stand-in's CPU kernels for SyncBatchNorm to CUDA's, op by op on the same arguments.

With --rehearse the stand-in plays the GPU too, which shows only that this script works.
"""

import itertools
import sys
from typing import Any

import torch
from torch import Tensor

from rankcheck import _stand_in
from rankcheck._stand_in_batch_norm import KERNELS

CHANNELS, EPS, MOMENTUM = 5, 1e-3, 0.3
# Of an input, and of its layer.
DTYPES = [
    (torch.float64, torch.float64),
    (torch.float32, torch.float32),
    (torch.float16, torch.float32),
    (torch.float16, torch.float16),
    (torch.bfloat16, torch.float32),
    (torch.bfloat16, torch.bfloat16),
]
# CUDA has other kernels for two axes and for channels last.
LAYOUTS = [
    ((), torch.contiguous_format),
    ((3,), torch.contiguous_format),
    ((2, 3), torch.contiguous_format),
    ((2, 3), torch.channels_last),
    ((2, 2, 2), torch.channels_last_3d),
]
# Of each rank. Their sums stay within what bfloat16 counts exactly, as CUDA adds them in that.
ROWS = [(4, 4), (1, 7, 2)]
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def held_to_cuda(name: str, *arguments: Any) -> Any:
    """Calls the CPU kernel. CUDA's must return the same, and leave the same in its arguments."""
    on_gpu = [each.clone().cuda() if isinstance(each, Tensor) else each for each in arguments]
    theirs, ours = getattr(torch, name)(*on_gpu), KERNELS[name](*arguments)
    results = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    for index, (got, real) in enumerate([*results, *zip(arguments, on_gpu, strict=True)]):
        # Some of CUDA's kernels fill in results that were not asked for.
        if isinstance(got, Tensor):
            tolerance = TOLERANCES.get(real.dtype, 0)
            torch.testing.assert_close(
                got,
                real.cpu(),
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=lambda text, index=index: f"{name}, tensor {index}: {text}",
            )
    return ours


def run_layer(dtypes: Any, layout: Any, rows: tuple[int, ...], affine: bool, tracks: bool) -> None:
    """The ops of one step of SyncBatchNorm on all ranks, in its order."""
    (dtype, layer_dtype), (shape, memory_format) = dtypes, layout

    def batch(count: int) -> Tensor:
        values = 3 + 2 * torch.randn(count, CHANNELS, *shape)
        return values.to(dtype).contiguous(memory_format=memory_format)

    def vectors(wanted: bool) -> list[Tensor | None]:
        return [(0.5 + torch.rand(CHANNELS)).to(layer_dtype) if wanted else None for _ in range(2)]

    inputs, upstreams = [batch(count) for count in rows], [batch(count) for count in rows]
    (weight, bias), running = vectors(affine), vectors(tracks)
    own = [held_to_cuda("batch_norm_stats", x, EPS) for x in inputs]
    means, invstds = map(torch.stack, zip(*own, strict=True))
    counts = torch.tensor([x.numel() // CHANNELS for x in inputs], dtype=torch.int32)
    pooling = (means, invstds, *running, MOMENTUM, EPS, counts.to(layer_dtype if tracks else dtype))
    mean, invstd = held_to_cuda("batch_norm_gather_stats_with_counts", inputs[0], *pooling)
    sums = []
    for x, upstream in zip(inputs, upstreams, strict=True):
        held_to_cuda("batch_norm_elemt", x, weight, bias, mean, invstd, EPS)
        reducing = (upstream, x, mean, invstd, weight, True, affine, affine)
        sums.append(held_to_cuda("batch_norm_backward_reduce", *reducing)[:2])
    totals = [sum(each) for each in zip(*sums, strict=True)]
    weight = None if weight is None else weight.to(mean.dtype)
    for x, upstream in zip(inputs, upstreams, strict=True):
        held_to_cuda(
            "batch_norm_backward_elemt", upstream, x, mean, invstd, weight, *totals, counts
        )


def compare() -> str:
    """Exits at the first difference."""
    torch.manual_seed(0)
    layers = list(itertools.product(DTYPES, LAYOUTS, ROWS, (True, False), (True, False)))
    for layer in layers:
        try:
            run_layer(*layer)
        except AssertionError as difference:
            sys.exit(f"{layer}: {' '.join(str(difference).split())}")
    return f"{len(KERNELS)} kernels agree on {len(layers)} layers"


if __name__ == "__main__":
    if sys.argv[1:] == ["--rehearse"]:
        _stand_in.enter(active=True)
        print(f"{compare()}, with themselves; CUDA's were NOT run")
    else:
        print(compare())
