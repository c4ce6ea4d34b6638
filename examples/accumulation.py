"""Gradient accumulation for a contrastive loss: each chunk is recomputed against cached features.

The encoder's gradient is right. The scale takes part in every chunk's backward pass, so its
gradient is counted once per chunk.
"""

import contextlib

import torch
import torch.distributed as dist
import torch.distributed.nn
from torch import nn
from torch.nn.functional import cross_entropy, normalize

import rankcheck


def make_encoder(features):
    return nn.Sequential(nn.Linear(features, 8), nn.Tanh(), nn.Linear(8, 4))


STEP = {
    "encoder": rankcheck.module(make_encoder),
    "pairs": rankcheck.rows(2, "features", grad=False),
    "scale": rankcheck.shared(low=1, high=100),
    "chunk": rankcheck.choice(1, 2, 3),
}


def contrastive_loss(embeddings, scale):
    logits = scale * embeddings[:, 0] @ embeddings[:, 1].T
    return cross_entropy(logits, torch.arange(len(logits), device=logits.device))


def full_batch(encoder, pairs, scale, chunk):
    return contrastive_loss(normalize(encoder(pairs), dim=-1), scale)


def accumulate(encoder, pairs, scale_of_chunk, chunk):
    chunks = pairs.split(chunk)
    with torch.no_grad():
        cached = [normalize(encoder(rows), dim=-1) for rows in chunks]
    for index, rows in enumerate(chunks):
        is_last = index == len(chunks) - 1
        with contextlib.nullcontext() if is_last else encoder.no_sync():
            own = torch.cat(
                [*cached[:index], normalize(encoder(rows), dim=-1), *cached[index + 1 :]]
            )
            everyone = torch.cat(dist.nn.all_gather(own))
            loss = contrastive_loss(everyone, scale_of_chunk(index))
            loss.backward()
    return loss


@rankcheck.subject(inputs=STEP, backward=True, reference=full_batch)
def accumulated(encoder, pairs, scale, chunk):
    return accumulate(encoder, pairs, lambda index: scale, chunk)


@rankcheck.subject(inputs=STEP, backward=True, reference=full_batch)
def mended(encoder, pairs, scale, chunk):
    return accumulate(encoder, pairs, lambda index: scale if index == 0 else scale.detach(), chunk)
