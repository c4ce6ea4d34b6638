"""A tiny Llama from transformers, with padding and gradient accumulation."""

import torch
import torch.distributed as dist
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM

from rankcheck import choice, module, subject, tokens

PAD, IGNORED = 0, -100


def tiny_llama() -> nn.Module:
    sizes = {"vocab_size": 11, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    return LlamaForCausalLM(LlamaConfig(**sizes, num_attention_heads=2, initializer_range=0.3))


def batch_of(ids: torch.Tensor) -> dict[str, torch.Tensor]:
    return {"input_ids": ids, "labels": ids.masked_fill(ids == PAD, IGNORED)}


def in_one_batch(model: nn.Module, ids: torch.Tensor, chunk: int) -> torch.Tensor:
    return model(**batch_of(ids)).loss


STEP = {
    "inputs": {
        "model": module(tiny_llama),
        "ids": tokens(6, 11, pad=PAD),
        "chunk": choice(4, 2, 1),
    },
    "reference": in_one_batch,
    "backward": True,
    "dtypes": ["float32"],
}


@subject(**STEP)
def first_try(model: nn.Module, ids: torch.Tensor, chunk: int) -> torch.Tensor:
    """Fails: a micro-batch with few tokens weighs as much as one with many."""
    micro_batches = ids.split(chunk)
    total = torch.zeros(())
    for each in micro_batches:
        loss = model(**batch_of(each)).loss / len(micro_batches)
        loss.backward()
        total += loss.detach()
    return total


@subject(**STEP)
def mended(model: nn.Module, ids: torch.Tensor, chunk: int) -> torch.Tensor:
    count = (ids[:, 1:] != PAD).sum()  # Nothing predicts the first token.
    dist.all_reduce(count)
    total = torch.zeros(())
    for each in ids.split(chunk):
        # DDP averages over the ranks, so each one's share must be W times larger.
        loss = model(**batch_of(each), num_items_in_batch=count).loss * dist.get_world_size()
        loss.backward()
        total += loss.detach()
    return total
