import torch
import torch.distributed as dist

from rankcheck._inputs import Option
from rankcheck._results import Result

class Model:
    parameters: list[tuple[str, torch.Tensor]]
    def forward(self, rows: torch.Tensor) -> torch.Tensor: ...

class Rank:
    rank: int
    world_size: int
    dtype: torch.dtype
    parameter_dtype: torch.dtype
    case_dtype: torch.dtype
    device: torch.device
    rows: int
    training: bool
    shards: list[int]
    tensors: dict[str, torch.Tensor]
    models: dict[str, Model]
    dims: dict[str, int]
    options: dict[str, Option]
    group_size: int

def make_group(name: str, members: list[int]) -> dist.ProcessGroup: ...
def world_group() -> dist.ProcessGroup: ...
def expose(name: str, tensor: torch.Tensor) -> None: ...
def main(arguments: list[bytes]) -> int: ...
def check(declared: object, target: bytes, flags: dict[str, bytes]) -> Result | None: ...
