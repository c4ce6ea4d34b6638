"""The CPU kernels of SyncBatchNorm give, over several ranks, what BatchNorm gives on one."""

import runpy
from pathlib import Path

import pytest
import torch
from standing_in import fresh_process, raising, run  # noqa: F401
from torch.nn import functional

from rankcheck._stand_in_batch_norm import KERNELS
from rankcheck._stand_in_run import USES_BATCH_NORM_KERNELS

EPS, MOMENTUM, ROWS = 0.01, 0.3, [1, 5, 2]
SCRIPT = Path(__file__).resolve().parents[2] / "ci/gpu_stages/batch_norm_kernels.py"


def on_ranks(x, upstream, weight, bias, running):
    """The output, and the gradients of the input, the weight and the bias."""
    pieces = list(zip(x.split(ROWS), upstream.split(ROWS), strict=True))
    own = [torch.batch_norm_stats(piece, EPS) for piece, _ in pieces]
    counts = torch.tensor([piece[:, 0].numel() for piece, _ in pieces], dtype=torch.int32)
    statistics = torch.batch_norm_gather_stats_with_counts(
        x, *map(torch.stack, zip(*own, strict=True)), *running, MOMENTUM, EPS, counts.to(x.dtype)
    )
    assert {each.dtype for each in statistics} == {torch.promote_types(x.dtype, torch.float32)}
    sums = [
        torch.batch_norm_backward_reduce(dy, piece, *statistics, weight, True, True, True)
        for piece, dy in pieces
    ]
    *totals, to_weight, to_bias = map(sum, zip(*sums, strict=True))
    outputs = [torch.batch_norm_elemt(piece, weight, bias, *statistics, EPS) for piece, _ in pieces]
    to_inputs = [
        torch.batch_norm_backward_elemt(dy, piece, *statistics, weight, *totals, counts)
        for piece, dy in pieces
    ]
    return [torch.cat(outputs), torch.cat(to_inputs), to_weight, to_bias]


@pytest.mark.parametrize("shape", [(), (3,), (2, 3, 2)])
@pytest.mark.parametrize(
    ("dtype", "layer_dtype", "tolerance"),
    [
        (torch.float64, torch.float64, 1e-12),
        (torch.float16, torch.float32, 1e-3),
        (torch.bfloat16, torch.bfloat16, 3e-2),
    ],
)
def test_the_kernels_agree_with_batch_norm_on_the_whole_batch(shape, dtype, layer_dtype, tolerance):
    torch.manual_seed(0)
    # Far from zero, so that statistics in half precision would not do.
    x, upstream = ((offset + torch.randn(sum(ROWS), 4, *shape)).to(dtype) for offset in (30, 0))
    weight, bias, *running = (0.5 + torch.rand(4, 4)).to(layer_dtype)
    leaves = [each.double().clone().requires_grad_() for each in (x, weight, bias)]
    expected_running = [each.double().clone() for each in running]
    output = functional.batch_norm(leaves[0], *expected_running, *leaves[1:], True, MOMENTUM, EPS)
    expected = [output, *torch.autograd.grad(output, leaves, upstream.double()), *expected_running]
    with run() as use:
        got = on_ranks(x, upstream, weight, bias, running) + running
    assert use.notes == [USES_BATCH_NORM_KERNELS]
    assert [each.dtype for each in got] == [dtype] * 2 + [layer_dtype] * 4
    torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


def test_an_empty_ranks_statistics_must_be_left_out_as_on_cuda():
    rows = torch.tensor([[1.0], [0.0]])
    pool = KERNELS["batch_norm_gather_stats_with_counts"]
    _, invstd = pool(rows, rows, rows, None, None, MOMENTUM, EPS, torch.tensor([4.0, 0.0]))
    assert invstd.isnan().all()


def test_calling_a_kernel_asks_for_an_active_run():
    with run(active=False) as use, raising(NotImplementedError):
        torch.batch_norm_stats(torch.ones(2, 2), EPS)
    assert use.wanted


def test_the_comparison_with_cuda_notices_a_wrong_running_variance(monkeypatch):
    name = "batch_norm_gather_stats_with_counts"
    right = KERNELS[name]

    def wrong(*arguments):
        results = right(*arguments)
        arguments[4].mul_(1.001)
        return results

    monkeypatch.setitem(KERNELS, name, wrong)
    with run(), pytest.raises(SystemExit, match=name):
        runpy.run_path(str(SCRIPT))["compare"]()
