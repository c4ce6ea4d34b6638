"""PyTorch's own tensor and sequence parallelism, and a Megatron MLP that is written by hand."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    loss_parallel,
    parallelize_module,
)

from rankcheck import integers, module, rows, subject, tensor


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(5), nn.Linear(5, 24), nn.Linear(24, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(F.gelu(self.up(self.norm(x))))


def by_columns_and_rows(model: nn.Module, mesh: DeviceMesh) -> nn.Module:
    plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
    return fully_shard(parallelize_module(model, mesh["tp"], plan), mesh=mesh["dp"])


@subject(
    mesh=("dp", "tp"),
    inputs={"model": module(Block, parallelize=by_columns_and_rows), "x": rows(5)},
)
def columns_and_rows(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    return model(x).square().mean()


def along_the_sequence(model: nn.Module, mesh: DeviceMesh) -> nn.Module:
    plan = {
        "norm": SequenceParallel(),
        "up": ColwiseParallel(input_layouts=Shard(1)),
        "down": RowwiseParallel(output_layouts=Shard(1)),
    }
    return parallelize_module(model, mesh["tp"], plan)


@subject(
    inputs={"model": module(Block, parallelize=along_the_sequence), "x": tensor("2 s/tp 5")},
    output=tensor("2 s/tp 5"),
)
def sequence_parallel(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    return model(x)


@subject(
    inputs={"logits": tensor("n/dp v/tp"), "labels": integers("n/dp", below="v")},
    reference=F.cross_entropy,
    backward=True,
)
def split_vocabulary(logits: torch.Tensor, labels: torch.Tensor, mesh: DeviceMesh) -> torch.Tensor:
    with loss_parallel():
        loss = F.cross_entropy(DTensor.from_local(logits, mesh["tp"], [Shard(1)]), labels)
        loss.backward()
    return loss.redistribute(placements=[Replicate()]).to_local()


class CopyToRegion(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group):
        ctx.group = group
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=ctx.group)
        return total, None


COLUMNS = {
    "inputs": {"x": tensor("n d"), "weight": tensor("out/tp d")},
    "output": tensor("n out/tp"),
    "reference": F.linear,
}


@subject(**COLUMNS)
def first_try(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Fails: each rank has only its own part of the gradient of x."""
    return F.linear(x, weight)


@subject(**COLUMNS)
def mended(x: torch.Tensor, weight: torch.Tensor, mesh: DeviceMesh) -> torch.Tensor:
    return F.linear(CopyToRegion.apply(x, mesh["tp"].get_group()), weight)
