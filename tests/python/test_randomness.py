"""Subjects that draw random numbers."""

SMALL = ("--world-sizes", "1-3", "--dtypes", "fp64,fp32")
HELPERS = """
import random
import numpy as np
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
W = dist.get_world_size
def total(x):
    dist.all_reduce(x := x.detach().clone())
    return x
def declare(**subjects):
    for name, function in subjects.items():
        subject(inputs=X, name=name, min_rows=2)(function)
"""


def test_right_code_passes_whatever_it_draws_from(program):
    outcome = program.check(
        HELPERS
        + """
def masked(x):
    mask = torch.rand(x.shape) < 0.4
    return (x.tanh() * mask).sum() * W() / total(mask.sum()).clamp(min=1)
def mixed_up(x):
    share = np.random.beta(2, 2)
    return spread(share * x + (1 - share) * x[torch.randperm(len(x))])
def own_generator(x):
    generator = torch.Generator().manual_seed(dist.get_rank())
    return spread(x + torch.randn(x.shape, generator=generator, dtype=x.dtype))
declare(
    dropout=lambda x: spread(F.dropout(x, 0.3)),
    recomputed=lambda x: spread(checkpoint(F.dropout, x.tanh(), use_reentrant=False)),
    gumbel=lambda x: spread(F.gumbel_softmax(x) * x),
    python=lambda x: spread(x) * random.uniform(1, 2),
    masked=masked, mixed_up=mixed_up, own_generator=own_generator,
)
""",
        *SMALL,
        cases=12,
    )
    assert list(outcome.faults().values()) == ["pass"] * 7
    for each in outcome.report["subjects"]:
        assert {"value", "gradient", "descent"} <= set(each["coverage"]["properties"]), each["name"]


def test_a_fault_behind_the_draws_is_found(program):
    outcome = program.check(
        HELPERS
        + """
def local_count(x):
    mask = torch.rand(x.shape) < 0.4
    return (x.tanh() * mask).sum() / mask.sum().clamp(min=1)
def shuffle_not_broadcast(x):
    order = torch.randperm(W() * len(x))
    own = gather(x)[order].chunk(W())[dist.get_rank()]
    return spread(own)
def draws_anew_in_backward(x):
    return spread(checkpoint(F.dropout, x.tanh(), use_reentrant=False, preserve_rng_state=False))
declare(
    times_w=lambda x: spread(F.dropout(x, 0.3)) * W(),
    local_count=local_count, shuffle_not_broadcast=shuffle_not_broadcast,
    draws_anew_in_backward=draws_anew_in_backward,
)
""",
        *SMALL,
        cases=12,
    )
    assert outcome.faults() == {
        "times_w": "value scaled",
        "local_count": "value unknown",
        "shuffle_not_broadcast": "value flaky",
        "draws_anew_in_backward": "descent unknown",
    }
    assert program("replay", outcome.finding("local_count")["case_file"]).status == 1


def test_samples_of_a_ranks_own_rows_are_compared_in_the_mean(program):
    outcome = program.check(
        HELPERS
        + """
def sampled(x):
    return x[torch.randperm(len(x))[:1]].cos().exp().mean()
declare(right=sampled, wrong=lambda x: sampled(x) * W())
""",
        *["--world-sizes", 3, "--dtypes", "fp64", "--rows", 2, "--dims", "d=2"],
        cases=5,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["pass", "fail"]
    assert any("in the mean over" in note for note in outcome["right"]["notes"])


def test_without_a_reference_the_slope_and_the_replicas_are_judged(program):
    outcome = program.check(
        HELPERS
        + """
def normed(d):
    return nn.Sequential(nn.Linear(d, 3), nn.BatchNorm1d(3))
@subject(inputs={"net": rankcheck.module(normed), **X}, reference=False, min_rows=2)
def local_statistics(net, x):
    return spread(net(x))
@subject(inputs=X, reference=False)
def cut(x):
    return (x - total(x.mean(0)) / W()).tanh().square().mean() + x.std()
@subject(inputs=X)
class Jittered(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.register_buffer("code", torch.zeros(d))
    def forward(self, x):
        self.code.add_(torch.randn_like(self.code))
        return spread(x)
""",
        *SMALL,
        "--dims",
        "d=3",
        cases=12,
    )
    assert outcome.faults() == {
        "local_statistics": "pass",
        "cut": "descent cut",
        "Jittered": "replicas drift",
    }
    assert "value" not in outcome["local_statistics"]["coverage"]["properties"]
