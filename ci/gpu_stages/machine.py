"""What this machine has, and so where the checks run."""

import json
import subprocess
import sys
from dataclasses import dataclass

from steps import CannotRun

# Enough for rings, subgroups and uneven shards. Each NCCL rank holds a CUDA context.
REAL_RANKS = 4

_PROBE = """
import json, torch
gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
print(json.dumps({"torch": torch.__version__, "cuda": torch.version.cuda, "gpus": gpus}))
"""


@dataclass(frozen=True)
class Machine:
    torch: str
    cuda: str | None
    gpus: list[str]


@dataclass(frozen=True)
class Venue:
    name: str
    backend: str
    flags: tuple[str, ...]

    @property
    def is_real(self) -> bool:
        return self.backend != "sim"


CPU = Venue("cpu", "sim", ("--device=cpu",))
GLOO = Venue("gloo", "gloo", ("--backend=gloo",))


def probe_machine() -> Machine:
    done = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
    if done.returncode != 0:
        why = done.stderr.strip().rpartition("\n")[2]
        raise CannotRun(f"{sys.executable} cannot use PyTorch ({why}); set RANKCHECK_PYTHON")
    return Machine(**json.loads(done.stdout.splitlines()[-1]))


def gpu_venues(machine: Machine) -> list[Venue]:
    if not machine.gpus:
        why = "CUDA finds no GPU" if machine.cuda else f"PyTorch {machine.torch} has no CUDA"
        raise CannotRun(f"{why}; --rehearse runs on the CPU")
    sharing = ("--share-gpus",) if len(machine.gpus) < REAL_RANKS else ()
    return [
        Venue("cuda", "sim", ("--device=cuda",)),
        Venue("nccl", "nccl", ("--backend=nccl", *sharing)),
    ]
