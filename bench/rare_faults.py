"""Faults on fast paths that only a rare combination reaches. See time_to_find.py."""

import torch
import torch.distributed as dist
import torch.distributed.nn

import rankcheck
from rankcheck import choice, rows


@rankcheck.subject(inputs={"x": rows("d"), "bucket": choice(1, 2, 4, 8, 16)})
def bucketed_centre(x, bucket):
    """With full buckets of wide rows on many ranks, a fused sum is taken that has no backward."""
    total = x.tanh().sum(0)
    sum_over_ranks = dist.nn.all_reduce
    if bucket >= 8 and len(x) >= bucket:
        total = torch.stack([part.tanh().sum(0) for part in x.split(bucket)]).sum(0)
        if len(x) % bucket == 0:
            total = x.tanh().unflatten(0, (-1, bucket)).sum((0, 1))
            if x.shape[1] > 100:
                total = torch.cat([part.clone() for part in total.split(64)])
                if dist.get_world_size() > 5:
                    sum_over_ranks = _sum_in_place
    return sum_over_ranks(total).square().mean()


def _sum_in_place(tensor):
    dist.all_reduce(tensor)
    return tensor


@rankcheck.subject("gather")
def tiled_gather(x):
    """Strided half-width tiles are packed before sending, and a square tile comes back flipped."""
    packed = x.contiguous()
    if not x.is_contiguous() and x.dim() == 2:
        packed = x.t().contiguous().t().contiguous()
        if len(x) > 12:
            packed = torch.cat(packed.split(4))
            if x.shape[1] > 12:
                packed = torch.cat(packed.split(4, 1), 1)
                if dist.get_world_size() % 4 == 0:
                    packed = packed.flatten().view_as(x)
                    if len(x) == x.shape[1]:
                        packed = packed.t().contiguous()
    return torch.cat(dist.nn.all_gather(packed))
