"""megatron-core's cross-entropy over a split vocabulary, as it is."""

import torch
import torch.nn.functional as F
from megatron.core.tensor_parallel import vocab_parallel_cross_entropy
from torch.distributed.device_mesh import DeviceMesh

from rankcheck import integers, subject, tensor


def on_one_device(smoothing: float):
    def losses(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        # Megatron spreads the smoothing over the other words, and PyTorch over all.
        words = logits.shape[1]
        share = smoothing * words / (words - 1)
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=share)

    return losses


VOCABULARY = {
    "inputs": {"logits": tensor("n v/tp"), "labels": integers("n", below="v")},
    "output": tensor("n"),
    "dims": {"v": (2, 64)},
    "dtypes": ["float32"],
}


@subject(**VOCABULARY, reference=on_one_device(0))
def without_smoothing(logits: torch.Tensor, labels: torch.Tensor, mesh: DeviceMesh) -> torch.Tensor:
    return vocab_parallel_cross_entropy(logits.clone(), labels, 0.0, mesh["tp"].get_group())


@subject(**VOCABULARY, reference=on_one_device(0.1))
def with_smoothing(logits: torch.Tensor, labels: torch.Tensor, mesh: DeviceMesh) -> torch.Tensor:
    """Fails: each rank smooths over its own words alone."""
    return vocab_parallel_cross_entropy(logits.clone(), labels, 0.1, mesh["tp"].get_group())
