"""Replaces the functions of torch.distributed that do not go through a group's backend."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from rankcheck import _native, _rank_import, _torch_futures, _torch_hooks
from rankcheck._redirect import redirect

_c10d: Any = dist.distributed_c10d
_lone_rank: _native.LoneRank | None = None
_backend_named: Callable[[str], str] = functools.cache(dist.Backend)


@functools.cache
def install() -> None:
    _torch_hooks.install()
    _torch_futures.install()
    redirect(dist.init_process_group, _init_process_group)
    redirect(dist.destroy_process_group, _destroy_process_group)
    redirect(dist.get_backend, _get_backend)
    redirect(dist.get_backend_config, _get_backend_config)
    redirect(dist.monitored_barrier, _monitored_barrier)
    # Here the engine knows that the code itself asks, even where that is PyTorch's.
    _c10d.ProcessGroup.name = _c10d.ProcessGroup._get_backend_name = _get_backend
    check_batch = _c10d._check_p2p_op_list

    def check_and_begin_batch(operations: list[dist.P2POp]) -> None:
        check_batch(operations)
        _native.begin_batch(len(operations))

    _c10d._check_p2p_op_list = check_and_begin_batch


def end_import() -> None:
    """Leaves any world that a target has joined as it was imported."""
    global _lone_rank
    _lone_rank = None
    _torch_hooks.leave_world()
    _native.ask_for_world_backend("")


def _init_process_group(backend: str | None = None, *_others: object, **_keywords: object) -> None:
    """The world is there already."""
    global _lone_rank
    if _rank_import.notice():
        _lone_rank = _lone_rank or _native.LoneRank()
        _torch_hooks.RankGroups(1, has_own_process=False).become_current()
    else:
        _native.want_own_process()
    _native.ask_for_world_backend(dist.Backend(backend) if backend else "")
    _torch_hooks.join_world()


def _destroy_process_group(group: dist.ProcessGroup | None = None) -> None:
    """The world stays, since the run's remaining steps need it."""
    if isinstance(group, dist.ProcessGroup) and group is not _native.world_group():
        _native.destroy_group(group)


def _get_backend(group: dist.ProcessGroup | None = None) -> str:
    if group is None:
        group = _c10d._get_default_group()
    elif not isinstance(group, dist.ProcessGroup):
        raise ValueError("this rank is not a member of the group")
    return _backend_named(_native.backend_of(group))


def _get_backend_config(group: dist.ProcessGroup | None = None) -> str:
    return str(_c10d.BackendConfig(_get_backend(group)))


def _monitored_barrier(group: Any = None, *_others: Any, **_named: Any) -> None:
    """On any backend. That NCCL lacks it is for the simulator's rules to say."""
    if not _c10d._rank_not_in_group(group):
        (group or _c10d._get_default_group()).monitored_barrier()
