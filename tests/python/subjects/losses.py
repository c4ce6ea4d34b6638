"""Six correct losses that no family covers, each with a broken twin.

The tolerance model was written before these, and without them.
"""

import torch
import torch.distributed as dist
import torch.distributed.nn
from torch import nn
from torch.nn import functional

import rankcheck
from rankcheck import labels, rows, shared

TWINS = {"broken": [False, True]}


def gather(x):
    return torch.cat(dist.nn.all_gather(x))


def gather_without_gradient(x):
    pieces = [torch.empty_like(x.contiguous()) for _ in range(dist.get_world_size())]
    dist.all_gather(pieces, x.detach().contiguous())
    pieces[dist.get_rank()] = x
    return torch.cat(pieces)


def own_columns(x):
    return torch.arange(len(x)) + dist.get_rank() * len(x)


@rankcheck.subject(inputs={"x": rows("d"), "y": labels(3)}, variants=TWINS, min_rows=2)
def supervised_contrast(x, y, broken):
    """Labels, logsumexp and its own normalisation. The twin does not gather the labels."""
    x = functional.normalize(x, dim=1)
    all_y = y.repeat(dist.get_world_size()) if broken else gather_without_gradient(y)
    logits = x @ gather(x).T / 0.1
    itself = functional.one_hot(own_columns(x), len(all_y)).bool()
    positives = (y[:, None] == all_y) & ~itself
    log_p = logits - logits.masked_fill(itself, -torch.inf).logsumexp(1, keepdim=True)
    return -((log_p * positives).sum(1) / positives.sum(1).clamp(min=1)).mean()


@rankcheck.subject(inputs={"a": rows("d"), "b": rows("d")}, variants=TWINS, min_rows=2)
def variance_and_covariance(a, b, broken):
    """A covariance and a hinge, as a dict of terms. The twin takes them on its own rows."""
    z = a if broken else gather(a)
    z = z - z.mean(0)
    covariance = z.T @ z / (len(z) - 1)
    spread = (covariance.diagonal() + 1e-4).sqrt()
    return {
        "invariance": functional.mse_loss(a, b),
        "variance": functional.relu(1 - spread).mean(),
        "covariance": (covariance - torch.diag(covariance.diagonal())).square().sum() / a.shape[1],
    }


@rankcheck.subject(inputs={"student": rows("k"), "teacher": rows("k", grad=False)}, variants=TWINS)
class CentredDistillation(nn.Module):
    """Softmax and a running centre. The twin sums the centre over ranks and never divides."""

    def __init__(self, k, world_size, broken):
        super().__init__()
        self.divisor = 1 if broken else world_size
        self.register_buffer("centre", torch.zeros(k))

    def forward(self, student, teacher):
        targets = functional.softmax((teacher - self.centre) / 0.04, dim=-1)
        loss = -(targets * functional.log_softmax(student / 0.1, dim=-1)).sum(-1).mean()
        batch_centre = teacher.mean(0)
        dist.all_reduce(batch_centre)
        self.centre = 0.9 * self.centre + 0.1 * batch_centre / self.divisor
        return loss


@rankcheck.subject(
    inputs={"anchor": rows("d", unit=True), "positive": rows("d", unit=True)},
    variants=TWINS,
    min_rows=2,
)
def hardest_negative(anchor, positive, broken):
    """A hinge on a maximum. The twin's gather carries no gradient to other ranks."""
    scores = anchor @ (gather_without_gradient if broken else gather)(positive).T
    own = functional.one_hot(own_columns(anchor), scores.shape[1]).bool()
    hardest = scores.masked_fill(own, -torch.inf).max(1).values
    return (0.2 + hardest - scores[own]).clamp(min=0).mean()


@rankcheck.subject(inputs={"x": rows("d"), "y": labels("classes")}, variants=TWINS, uneven=True)
class NormalisedClassifier(nn.Module):
    """Layer norm and parameters, on uneven shards. The twin takes a mean of means."""

    def __init__(self, d, classes, world_size, broken):
        super().__init__()
        self.world_size = world_size
        self.broken = broken
        self.layers = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, classes))

    def forward(self, x, y):
        total = torch.tensor(len(x))
        dist.all_reduce(total)
        weight = 1 if self.broken else len(x) * self.world_size / total.item()
        return functional.cross_entropy(self.layers(x), y) * weight


@rankcheck.subject(
    inputs={"image": rows("d"), "text": rows("d"), "log_scale": shared(low=0, high=4)},
    variants=TWINS,
)
def upcast_contrast(image, text, log_scale, broken):
    """Calls .float(). The twin has every rank compute the whole loss, from a plain gather."""
    collect = gather_without_gradient if broken else gather
    image, text = (collect(functional.normalize(x.float(), dim=-1)) for x in (image, text))
    logits = log_scale.float().exp() * image @ text.T
    return (logits.logsumexp(1) - logits.diagonal()).mean()
