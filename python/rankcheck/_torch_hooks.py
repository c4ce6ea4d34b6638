"""Makes torch.distributed see rankcheck's groups. Every use of its private names is in this file.

Such a group answers for whichever rank calls it, so all ranks share one registry.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any, ClassVar

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives
import torch.distributed.nn

from rankcheck import _native
from rankcheck._errors import UsageError

_backend = ""
_c10d: Any = dist.distributed_c10d
_c10d_native: Any = torch._C._distributed_c10d
_groups: dict[str, dist.ProcessGroup] = {}
_whole_world_groups: list[dist.ProcessGroup] = []

for _hook in (
    "_world",
    "_new_process_group_helper",
    "_process_group_name",
    "_register_process_group",
):
    if not hasattr(_c10d, _hook):
        raise UsageError(
            f"PyTorch {torch.__version__} has no torch.distributed.distributed_c10d.{_hook}, which "
            "rankcheck needs; it supports PyTorch 2.10 to 2.16"
        )


class RankGroups:
    """What one rank has done with groups in one run."""

    current: ClassVar[RankGroups]

    def __init__(self, world_size: int) -> None:
        self.world_size = world_size
        self.made = 0
        self._coalescing: dict[dist.ProcessGroup, Any] = {}
        for group in _whole_world_groups:
            if len(_c10d._world.pg_group_ranks.get(group, ())) != world_size:
                _c10d._world.pg_group_ranks[group] = {rank: rank for rank in range(world_size)}

    def become_current(self) -> None:
        RankGroups.current = self
        _c10d._world._pg_coalesce_state = self._coalescing


def install(backend: str) -> None:
    """Libraries branch on the backend's name, so the groups give that of the real one."""
    global _backend
    _backend = dist.Backend(backend)
    if backend not in dist.Backend.backend_list:
        dist.Backend.register_backend(backend, _refuse, devices=["cpu", "cuda"])
    if backend == dist.Backend.NCCL:
        _c10d._get_object_coll_device = lambda _group=None: "cuda"
    _c10d_native._unregister_all_process_groups()  # Those of a program that called check().
    _c10d._process_group_name = _next_group_name
    _c10d._new_process_group_helper = _new_group
    world = _native.world_group()
    _register(world, "0", whole_world=True)
    _c10d._world.default_pg = world


def import_for_ddp() -> None:
    """DDP imports this on first use, which takes seconds. Here that is paid once, before forks."""
    importlib.import_module("torch._dynamo")


def run_backward(roots: list[torch.Tensor], gradients: list[torch.Tensor]) -> None:
    """torch.autograd.backward without its check of the shapes, which imports SymPy."""
    torch.autograd.graph._engine_run_backward(
        tuple(roots),
        tuple(gradients),
        keep_graph=False,
        create_graph=False,
        inputs=(),
        allow_unreachable=True,
        accumulate_grad=True,
    )


def gloo_group(store: object, rank: int, size: int, address: str) -> object:
    """A real Gloo backend, on the interface that reaches the other ranks."""
    options = _c10d.ProcessGroupGloo._Options()
    options._devices = [_gloo_device(address)]
    options._threads = 1
    return _c10d.ProcessGroupGloo(store, rank, size, options)


@functools.cache
def _gloo_device(address: str) -> object:
    return _c10d.ProcessGroupGloo.create_device(hostname=address)


def _refuse(*_: object) -> None:
    raise UsageError("this backend is made by rankcheck alone")


def layer_group(rank: int, size: int) -> dist.ProcessGroup | None:
    """The subgroup of adjacent ranks that a layer is given. A size of 0 is the whole world."""
    if size == 0:
        return None
    members = list(range(rank - rank % size, rank - rank % size + size))
    group = _group(f"layer of {members}", members)
    _c10d._world.pg_group_ranks[group] = {member: index for index, member in enumerate(members)}
    return group


def _register(group: dist.ProcessGroup, name: str, *, whole_world: bool) -> None:
    world = _c10d._world
    group._set_group_name(name)  # type: ignore[arg-type]
    world.pg_map[group] = (_backend, _c10d_native.HashStore())
    world.pg_names[group] = name
    world.pg_backend_config[group] = f"cpu:{_backend},cuda:{_backend}"
    world.pg_to_tag[group] = f"ptd:{name}"
    for tag in ("", f"ptd:{name}"):
        world.tags_to_pg.setdefault(tag, []).append(group)
    _c10d._register_process_group(name, group)
    if whole_world:
        _whole_world_groups.append(group)


def _group(name: str, members: list[int]) -> dist.ProcessGroup:
    """Groups outlive a run, since user code may keep one in a global."""
    key = f"{name} {members}"
    if key not in _groups:
        _groups[key] = _native.make_group(name, members)
        _register(_groups[key], key, whole_world=not members)
    return _groups[key]


def _next_group_name(ranks: list[int], use_hashed_name: bool) -> str:
    if use_hashed_name:
        return f"group of {ranks}"
    RankGroups.current.made += 1
    return f"group {RankGroups.current.made}"


def _new_group(
    _size: int,
    group_rank: int | None,
    members: list[int],
    _asked_backend: str,
    store: object,
    name: str,
    **_options: object,
) -> tuple[object, object]:
    """Whatever backend is asked for, the group is on the one that is in use."""
    if group_rank is None:
        return dist.GroupMember.NON_GROUP_MEMBER, None
    is_whole_world = members == list(range(RankGroups.current.world_size))
    return _group(name, [] if is_whole_world else members), store
