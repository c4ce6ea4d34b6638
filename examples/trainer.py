"""The tiny Llama's step through transformers' Trainer, which needs accelerate."""

import tempfile

import torch
from causal_language_model import STEP, batch_of
from torch import nn
from transformers import Trainer, TrainingArguments

from rankcheck import subject


@subject(**STEP, variants={"across_devices": [True, False]})
def trainer_step(
    model: nn.Module, ids: torch.Tensor, chunk: int, across_devices: bool
) -> torch.Tensor:
    """Fails without across_devices: each rank then divides by its own count of tokens."""
    batches = [batch_of(each) for each in ids.split(chunk)]
    arguments = TrainingArguments(
        tempfile.gettempdir(), average_tokens_across_devices=across_devices
    )
    trainer = Trainer(model.module, arguments)
    trainer.current_gradient_accumulation_steps = len(batches)
    batches, count = trainer.get_batch_samples(iter(batches), len(batches), ids.device)
    return sum(trainer.training_step(model, batch, count) for batch in batches)
