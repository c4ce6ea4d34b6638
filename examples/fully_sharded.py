"""FSDP2 on a model with tied weights, whose sizes few meshes divide."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

from rankcheck import integers, module, subject, tokens


class Tied(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.body, self.head = nn.Embedding(7, 5), nn.Linear(5, 5), nn.Linear(5, 7)
        self.head.weight = self.embed.weight

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.body(self.embed(ids)).tanh())
        return F.cross_entropy(logits.flatten(0, 1), ids.roll(1, 1).flatten())


def shard(model: Tied, mesh: DeviceMesh) -> nn.Module:
    fully_shard(model.body, mesh=mesh)
    return fully_shard(model, mesh=mesh)


@subject(inputs={"model": module(Tied, parallelize=shard), "ids": tokens(3, 7)})
def sharded(model: nn.Module, ids: torch.Tensor) -> torch.Tensor:
    return model(ids)


@subject(
    inputs={"model": module(Tied, parallelize=shard), "ids": integers("n/dp,fsdp 3", below=7)},
    averaged=("dp", "fsdp"),
)
def replicated_and_sharded(model: nn.Module, ids: torch.Tensor) -> torch.Tensor:
    return model(ids)
