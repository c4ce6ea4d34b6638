"""More faults on fast paths that only a rare combination reaches, as in rare_faults.py.

The search was not tuned on these.
"""

import torch
import torch.distributed as dist
import torch.distributed.nn
import torch.nn.functional as F

import rankcheck
from rankcheck import choice, rows, shared


def _pooled(x, *_choices):
    return x.tanh().sum(0).square().mean()


@rankcheck.subject(inputs={"x": rows("d")}, reference=_pooled)
class StaleStaging:
    """Once warm, a staging buffer is reused, and a batch that fills half leaves the old tail in."""

    def __init__(self, d):
        self.is_wide = d >= 32
        self.staging = None
        self.step = 0

    def __call__(self, x):
        staged = x.tanh()
        self.step += 1
        if self.is_wide:
            staged = staged.clone()
            if self.step >= 3:
                staged = staged.flatten().view_as(x)
                if len(self.staging) >= max(10, len(x)):
                    tail = self.staging[len(x) :]
                    if len(tail) == len(x):
                        staged = torch.stack([staged, tail]).flatten(0, 1)
                    else:
                        staged = torch.cat([staged, torch.zeros_like(tail)])
        self.staging = staged.detach()
        return dist.nn.all_reduce(staged.sum(0)).square().mean()


@rankcheck.subject(inputs={"x": rows("d")}, reference=_pooled, empty=True)
def idle_majority(x):
    """Where most ranks are idle, float16 sums go as means, and the mean of no rows is NaN."""
    world = dist.get_world_size()
    busy = _sum_of_counts(int(len(x) > 0), x.device)
    features = x.tanh()
    total = features.sum(0)
    if x.dtype == torch.float16:
        total = features.float().sum(0).half()
        if x.shape[1] >= 16 and x.shape[1] % 8 == 0:
            total = total.unflatten(0, (-1, 8)).flatten()
            if world >= 7:
                total = torch.cat(total.chunk(2))
                if 2 * busy < world:
                    total = features.mean(0) * len(x)
    return dist.nn.all_reduce(total).square().mean()


def _sum_of_counts(count, device):
    total = torch.tensor(count, device=device)
    dist.all_reduce(total)
    return int(total)


def _projected(x, weight):
    return _pooled(x @ weight)


@rankcheck.subject(inputs={"x": rows("d"), "weight": shared("d", "k")}, reference=_projected)
def fused_projection(x, weight):
    """Ranks take turns to lead with one of three fused blocks, whose gradient is left unrotated."""
    d, k = weight.shape
    world = dist.get_world_size()
    if d >= 12 and k > d:
        weight = weight.t().contiguous().t()
        if k % d == 0:
            weight = torch.cat(weight.split(d, 1), 1)
            if k == 3 * d:
                weight = torch.stack(weight.chunk(3, 1), 1).flatten(1)
                if world > 3 and world % 3 == 0:
                    rotated = weight.roll(dist.get_rank() % 3 * d, 1)
                    weight = weight.detach() + (rotated - rotated.detach())
    return dist.nn.all_reduce((x @ weight).tanh().sum(0)).square().mean()


@rankcheck.subject(
    inputs={"x": rows("d"), "padding": choice("plain", "copy", "aligned", "lazy")},
    reference=_pooled,
    uneven=True,
)
def fair_share(x, padding):
    """A rank with the mean number of rows takes all shards for equal, and skips a collective."""
    world = dist.get_world_size()
    all_rows = _sum_of_counts(len(x), x.device)
    features = x.tanh()
    longest = torch.tensor(len(x), device=x.device)
    is_even = False
    if padding == "copy":
        features = features.clone()
    if padding == "lazy" and world >= 5:
        features = features.flatten().view_as(x)
        if 8 < x.shape[1] <= 32:
            features = torch.cat(features.split(8, 1), 1)
            if all_rows >= 5 * world:
                features = torch.cat(features.tensor_split(world))
                if len(x) * world == all_rows:
                    features = features.narrow(0, 0, all_rows // world)
                    is_even = True
    if not is_even:
        dist.all_reduce(longest, dist.ReduceOp.MAX)
    spare = int(longest) % 2 if padding == "aligned" else 0
    padded = F.pad(features, (0, 0, 0, int(longest) + spare - len(x)))
    return torch.cat(dist.nn.all_gather(padded)).sum(0).square().mean()


@rankcheck.subject(
    inputs={"x": rows("d"), "hop": choice(1, 2, 3)}, reference=_pooled, dims={"d": (8, 256)}
)
def short_ring(x, hop):
    """Whole tiles are summed round a ring, which closes early if its hop divides the world."""
    world = dist.get_world_size()
    features = x.tanh()
    order = range(world)
    if not x.is_contiguous():
        features = x.t().tanh().t()
        if world > 4 and len(x) >= 2 * world:
            features = torch.cat(features.tensor_split(world))
            if len(x) % world == 0:
                features = features.unflatten(0, (world, -1)).sum(0)
                if x.shape[1] % len(x) == 0:
                    features = torch.stack(features.split(len(x), 1), 1).flatten(1)
                    order = [turn * hop % world for turn in range(world)]
    sums = dist.nn.all_gather(features.sum(0))
    return torch.stack([sums[rank] for rank in order]).sum(0).square().mean()
