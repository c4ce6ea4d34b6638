"""Makes torch.distributed see rankcheck's groups.

Such a group answers for whichever rank calls it, so all ranks share one registry.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import sys
from typing import Any, ClassVar

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives
import torch.distributed.nn

from rankcheck import _native, _rank_import
from rankcheck._errors import UsageError

# In PyTorch's tables, the backend of a group that was asked for none. Subjects are told another.
_UNSPECIFIED = "rankcheck"
_c10d: Any = dist.distributed_c10d
_c10d_native: Any = torch._C._distributed_c10d
_groups: dict[str, dist.ProcessGroup] = {}
_whole_world_groups: list[dist.ProcessGroup] = []
_numbers_of_process = itertools.count(1)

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

    def __init__(self, world_size: int, *, has_own_process: bool) -> None:
        self.world_size = world_size
        # A process that serves one world alone may still hold earlier runs' groups, by their names.
        self.numbers = _numbers_of_process if has_own_process else itertools.count(1)
        self.promised: list[tuple[dist.Work, torch.futures.Future[Any]]] = []
        self._coalescing: dict[dist.ProcessGroup, Any] = {}
        for group in _whole_world_groups:
            if len(_c10d._world.pg_group_ranks.get(group, ())) != world_size:
                _c10d._world.pg_group_ranks[group] = {rank: rank for rank in range(world_size)}

    def become_current(self) -> None:
        RankGroups.current = self
        _c10d._world._pg_coalesce_state = self._coalescing


@functools.cache
def install() -> None:
    dist.Backend.register_backend(_UNSPECIFIED, _refuse, devices=["cpu", "cuda"])
    _c10d_native._unregister_all_process_groups()  # Those of a program that called check().
    _c10d._process_group_name = _next_group_name
    _c10d._new_process_group_helper = _new_group
    _register(_native.world_group(), "0", whole_world=True)
    _let_higher_order_ops_pass_taps()


def _let_higher_order_ops_pass_taps() -> None:
    """Such as torch.cond. They dispatch in Python, and raise at a key that they do not know."""
    ops: Any = torch._ops
    compute, taps = ops._compute_keyset, _native.tap_keys()
    ops._compute_keyset = lambda arguments, keywords, keys: compute(
        arguments, keywords, keys - (taps & torch._C._dispatch_tls_local_include_set())
    )


def join_world() -> None:
    _c10d._world.default_pg = _native.world_group()


def leave_world() -> None:
    _c10d._world.default_pg = None


def send_objects_from_gpu() -> None:
    _c10d._get_object_coll_device = lambda _group=None: "cuda"


def compiled_frames() -> int:
    """How many torch.compile has taken. Its code for one rank may hold that rank's number."""
    utilities = sys.modules.get("torch._dynamo.utils")
    return 0 if utilities is None else int(utilities.counters["frames"]["total"])


def defines_plain_values(module: str) -> bool:
    """Of PyTorch's modules, those of dtypes, devices, ops and scripted functions."""
    return module in ("torch", "torch._ops", "torch.jit") or module.startswith("torch._C")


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
    return group_of(list(range(rank - rank % size, rank - rank % size + size)))


def group_of(members: list[int]) -> dist.ProcessGroup:
    """Only its members need ask for it."""
    group = _group(f"ranks {members}", members)
    _c10d._world.pg_group_ranks[group] = {member: index for index, member in enumerate(members)}
    return group


def _register(group: dist.ProcessGroup, name: str, *, whole_world: bool, backend: str = "") -> None:
    world = _c10d._world
    group._set_group_name(name)  # type: ignore[arg-type]
    world.pg_map[group] = (backend or _UNSPECIFIED, _c10d_native.HashStore())
    world.pg_names[group] = name
    world.pg_backend_config[group] = f"cpu:{_UNSPECIFIED},cuda:{_UNSPECIFIED}"
    world.pg_to_tag[group] = f"ptd:{name}"
    for tag in ("", f"ptd:{name}"):
        world.tags_to_pg.setdefault(tag, []).append(group)
    _c10d._register_process_group(name, group)
    if whole_world:
        _whole_world_groups.append(group)


def _group(name: str, members: list[int], backend: str = "") -> dist.ProcessGroup:
    """Groups outlive a run, since user code may keep one in a global."""
    key = f"{name} {members} {backend}".strip()
    if key not in _groups:
        _groups[key] = _native.make_group(name, members, backend)
        _register(_groups[key], key, whole_world=not members, backend=backend)
    return _groups[key]


def _next_group_name(ranks: list[int], use_hashed_name: bool) -> str:
    if use_hashed_name:
        return f"group of {ranks}"
    return f"group {next(RankGroups.current.numbers)}"


def _new_group(
    _size: int,
    group_rank: int | None,
    members: list[int],
    backend: str,
    store: object,
    name: str,
    **_options: object,
) -> tuple[object, object]:
    """The group answers to the backend that is asked for, whichever carries its calls."""
    _rank_import.notice()
    if group_rank is None:
        return dist.GroupMember.NON_GROUP_MEMBER, None
    is_whole_world = members == list(range(RankGroups.current.world_size))
    asked = "" if backend == _UNSPECIFIED else str(backend)
    return _group(name, [] if is_whole_world else members, asked), store
