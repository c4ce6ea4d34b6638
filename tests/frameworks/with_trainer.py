"""transformers' Trainer, with a loss over tokens of which each rank has a different number."""

import tempfile

import torch
import torch.nn.functional as F
from training_step import training_step
from transformers import Trainer, TrainingArguments

IGNORED = -100


class TokenModel(torch.nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x, labels, **keywords):
        logits = self.body(x).repeat_interleave(labels.shape[1], dim=0)
        total = F.cross_entropy(logits, labels.flatten(), reduction="sum")
        return {"loss": total / keywords["num_items_in_batch"]}


def step(model, x, across_devices):
    labels = torch.where(x > 0, torch.arange(3), IGNORED)
    labels[:, 0] = 0
    arguments = TrainingArguments(
        tempfile.gettempdir(), average_tokens_across_devices=across_devices
    )
    trainer = Trainer(TokenModel(model), arguments)
    (batch,), tokens = trainer.get_batch_samples(iter([{"x": x, "labels": labels}]), 1, x.device)
    loss = trainer.compute_loss(trainer.model, batch, num_items_in_batch=tokens)
    trainer.accelerator.backward(loss)
    return loss


@training_step
def right_tokens_of_all_ranks(model, x):
    return step(model, x, across_devices=True)


@training_step
def wrong_tokens_of_each_rank(model, x):
    return step(model, x, across_devices=False)
