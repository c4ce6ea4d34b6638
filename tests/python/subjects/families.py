"""Python subjects for the families that no example covers."""

import contextlib
import math

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional_collectives
import torch.distributed.nn
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

import rankcheck


def gather(x):
    return torch.cat(dist.nn.all_gather(x))


@rankcheck.subject("gather")
def functional_gather(x):
    whole = functional_collectives.all_gather_tensor_autograd(x.contiguous(), 0, dist.group.WORLD)
    if torch.__version__ < "2.11" and whole.requires_grad:  # Its backward refuses strides there.
        whole.register_hook(torch.Tensor.contiguous)
    return whole


@rankcheck.subject("simclr", variants={"offset": [True, False]})
def simclr(view1, view2, temperature, offset):
    own = torch.cat([view1, view2])
    logits = own @ gather(own).T / temperature
    columns = torch.arange(len(own)) + offset * dist.get_rank() * len(own)
    itself = one_hot(columns, logits.shape[1]).bool()
    positives = itself.roll(len(view1), 0)
    rankcheck.expose(pos_mask=positives, neg_mask=~(positives | itself))
    return cross_entropy(logits.masked_fill(itself, -torch.inf), columns.roll(len(view1)))


@rankcheck.subject("infonce")
def infonce(queries, documents, scale):
    labels = torch.arange(len(queries)) + dist.get_rank() * len(queries)
    return cross_entropy(
        scale * queries @ gather(documents).T, labels * (len(documents) // len(queries))
    )


@rankcheck.subject("gradcache", variants={"restore": [True, False]})
def gradcache(query_tower, document_tower, queries, documents, scale, chunk, restore):
    chunks = [(query_tower, rows) for rows in queries.split(chunk)]
    chunks += [(document_tower, rows) for rows in documents.split(chunk)]
    with torch.no_grad():
        passes = [(torch.get_rng_state(), tower(rows).requires_grad_()) for tower, rows in chunks]
    embeddings = torch.cat([cached for _, cached in passes])
    loss = infonce(embeddings[: len(queries)], embeddings[len(queries) :], scale)
    loss.backward()
    last_use = {tower: index for index, (tower, _) in enumerate(chunks)}
    for index, ((tower, rows), (state, cached)) in enumerate(zip(chunks, passes, strict=True)):
        if restore:
            torch.set_rng_state(state)
        with contextlib.nullcontext() if index == last_use[tower] else tower.no_sync():
            tower(rows).backward(cached.grad)
    return loss


class AnyBatchNorm(nn.BatchNorm1d):
    def _check_input_dim(self, input):
        pass


@rankcheck.subject("syncbn", min_rows=2)
def plain_batch_norm(channels, eps, momentum, affine, track_running_stats, group):
    return AnyBatchNorm(channels, eps, momentum, affine, track_running_stats)


@rankcheck.subject("syncbn", uneven=True, empty=True, groups=True)
class SyncBatchNorm(AnyBatchNorm):
    def __init__(self, channels, eps, momentum, affine, track_running_stats, group):
        super().__init__(channels, eps, momentum, affine, track_running_stats)
        self.group = group

    def forward(self, x):
        if self.track_running_stats and not self.training:
            return super().forward(x)
        values = x.to(torch.promote_types(x.dtype, torch.float32)).movedim(1, -1)
        count = torch.tensor(math.prod(values.shape[:-1]))
        dist.all_reduce(count, group=self.group)
        mean = self.mean_over_group(values, count)
        variance = self.mean_over_group((values - mean).square(), count)
        rankcheck.expose(mean=mean, var=variance)
        if self.track_running_stats:
            with torch.no_grad():
                unbiased = variance * count / (count - 1)
                for running, current in [(self.running_mean, mean), (self.running_var, unbiased)]:
                    running.copy_(running.to(current.dtype).lerp(current, self.momentum))
        output = (values - mean) / (variance + self.eps).sqrt()
        if self.affine:
            output = output * self.weight + self.bias
        return output.movedim(-1, 1).to(x.dtype)

    def mean_over_group(self, values, count):
        return dist.nn.all_reduce(values.flatten(0, -2).sum(0), group=self.group) / count
