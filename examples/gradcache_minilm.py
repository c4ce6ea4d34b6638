"""A GradCache step on a pretrained text encoder, with tied towers and padded tokens.

The first run downloads sentence-transformers/all-MiniLM-L6-v2 (90 MB). Every rank holds a copy of
the model, so ask for few cases:

    ./rankcheck check examples/gradcache_minilm.py --cases 10
"""

import contextlib

import torch
import torch.distributed as dist
import torch.distributed.nn
from torch import nn
from torch.nn.functional import cross_entropy, normalize
from transformers import AutoModel

import rankcheck

PAD = 0
SCALE = 20
# Loaded on import, so that no worker downloads it within the time-out of a case.
BERT = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)


class Encoder(nn.Module):
    """Mean pooling. Dropout is off, and only the last layer is trained, which keeps cases quick."""

    def __init__(self):
        super().__init__()
        self.bert = BERT.eval().requires_grad_(False)
        self.bert.encoder.layer[-1].requires_grad_()

    def forward(self, tokens):
        real = tokens != PAD
        states = self.bert(input_ids=tokens, attention_mask=real).last_hidden_state
        return normalize((states * real.unsqueeze(-1)).sum(1), dim=-1)


def full_batch(encoder, queries, documents, chunk):
    logits = SCALE * encoder(queries) @ encoder(documents).T
    return cross_entropy(logits, torch.arange(len(queries), device=queries.device))


@rankcheck.subject(
    inputs={
        "encoder": rankcheck.module(Encoder),
        "queries": rankcheck.tokens("length", BERT.config.vocab_size, pad=PAD),
        "documents": rankcheck.tokens("length", BERT.config.vocab_size, pad=PAD),
        "chunk": rankcheck.choice(1, 2, 3),
    },
    backward=True,
    reference=full_batch,
    world_sizes=[1, 2, 3],
    dtypes=["float64", "float32"],
    dims={"length": (2, 8)},
)
def gradcache_step(encoder, queries, documents, chunk):
    chunks = [*queries.split(chunk), *documents.split(chunk)]
    with torch.no_grad():
        embeddings = [encoder(tokens).requires_grad_() for tokens in chunks]

    own_queries, own_documents = torch.cat(embeddings).chunk(2)
    all_documents = torch.cat(dist.nn.all_gather(own_documents))
    labels = torch.arange(len(queries), device=queries.device) + dist.get_rank() * len(queries)
    loss = cross_entropy(SCALE * own_queries @ all_documents.T, labels)
    loss.backward()

    for tokens, cached in zip(chunks, embeddings, strict=True):
        with contextlib.nullcontext() if tokens is chunks[-1] else encoder.no_sync():
            encoder(tokens).backward(cached.grad)
    return loss
