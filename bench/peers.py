"""Other ways to run open_clip's loss on the case of speed.py. It prints cases a second.

Usage: peers.py alone|threads|local|gloo|spawn CASES
"""

import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
from open_clip.loss import ClipLoss
from torch.distributed._local_tensor import LocalIntNode, LocalTensor, LocalTensorMode
from torch.testing._internal.distributed import fake_pg, multi_threaded_pg

RANKS, ROWS, WIDTH = 4, 4, 16


def inputs_of(seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """All ranks' images and texts, and the scale."""
    generator = torch.Generator().manual_seed(seed)
    both = torch.randn(2, RANKS * ROWS, WIDTH, dtype=torch.float64, generator=generator)
    scale = torch.tensor(10.0, dtype=torch.float64, requires_grad=True)
    return torch.nn.functional.normalize(both, dim=-1), scale


def gradient_on_one_device(both: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    images, texts = (each.clone().requires_grad_() for each in both)
    ClipLoss()(images, texts, scale).backward()
    return images.grad


def compare(both: torch.Tensor, scale: torch.Tensor, gradient_on_rank_0: torch.Tensor) -> None:
    assert torch.allclose(gradient_on_rank_0 / RANKS, gradient_on_one_device(both, scale)[:ROWS])


def gradient_on(rank: int, both: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    image, text = (each.split(ROWS)[rank].clone().requires_grad_() for each in both)
    loss = ClipLoss(local_loss=True, gather_with_grad=True, rank=rank, world_size=RANKS)
    loss(image, text, scale).backward()
    return image.grad


def run_case(rank: int, seed: int) -> None:
    both, scale = inputs_of(seed)
    gradient = gradient_on(rank, both, scale)
    if rank == 0:
        compare(both, scale, gradient)


def run_case_alone(seed: int) -> None:
    """What any checker must run. The ranks exchange nothing, so nothing can be compared."""
    both, scale = inputs_of(seed)
    for rank in range(RANKS):
        gradient_on(rank, both, scale)
    gradient_on_one_device(both, scale)


def run_case_on_local_tensors(seed: int) -> None:
    """One thread plays all ranks, op by op."""
    both, scale = inputs_of(seed)
    image, text = (
        LocalTensor(dict(enumerate(map(torch.clone, each.split(ROWS))))).requires_grad_()
        for each in both
    )
    rank = torch.SymInt(LocalIntNode({each: each for each in range(RANKS)}))
    with LocalTensorMode(RANKS):
        loss = ClipLoss(local_loss=True, gather_with_grad=True, rank=rank, world_size=RANKS)
        loss(image, text, scale.detach()).backward()
    compare(both, scale, image.grad._local_tensors[0])


def run_cases(rank: int, backend: str, store: str | dist.Store, cases: int) -> None:
    torch.set_num_threads(1)
    if isinstance(store, str):
        store = dist.FileStore(store, RANKS)
    dist.init_process_group(backend, rank=rank, world_size=RANKS, store=store)
    run_case(rank, 0)
    started = time.perf_counter()
    for seed in range(cases):
        run_case(rank, seed)
    if rank == 0 and cases:
        print(cases / (time.perf_counter() - started))
    dist.barrier()


def on_gloo(cases: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_cases, ("gloo", f"{folder}/store", cases), RANKS)


def on_threads(cases: int) -> None:
    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    multi_threaded_pg._install_threaded_pg()
    store = dist.HashStore()
    with ThreadPoolExecutor(RANKS) as pool:
        list(pool.map(lambda rank: run_cases(rank, "threaded", store, cases), range(RANKS)))


def on_fake_group(run: Callable[[int], None], cases: int) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("fake", rank=0, world_size=RANKS, store=fake_pg.FakeStore())
    run(0)
    started = time.perf_counter()
    for seed in range(cases):
        run(seed)
    print(cases / (time.perf_counter() - started))


def spawning_each(cases: int) -> None:
    started = time.perf_counter()
    for _ in range(cases):
        on_gloo(0)
    print(cases / (time.perf_counter() - started))


if __name__ == "__main__":
    peers = {
        "alone": functools.partial(on_fake_group, run_case_alone),
        "threads": on_threads,
        "local": functools.partial(on_fake_group, run_case_on_local_tensors),
        "gloo": on_gloo,
        "spawn": spawning_each,
    }
    peers[sys.argv[1]](int(sys.argv[2]))
