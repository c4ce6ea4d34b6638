"""What a calling process leaves in PyTorch, where that has only private names."""

from __future__ import annotations

import sys
from typing import Any

import torch
import torch.distributed as dist

from rankcheck._caller_child import ChildDied, answer_of

_native: Any = torch._C
_kept: list[object] = []  # In a fork, a group's destructor would wait for its threads for ever.


def leave_modes() -> None:
    """For good. A fork has the modes of the thread that made it, and the default device is one."""
    while _native._len_torch_function_stack():
        _native._pop_torch_function_stack()
    while _native._len_torch_dispatch_stack():
        _native._pop_torch_dispatch_stack(None)
    while _native._autograd._top_saved_tensors_default_hooks(True):
        _native._autograd._pop_saved_tensors_default_hooks()
    if torch.is_inference_mode_enabled():
        _kept.append(_native._InferenceMode(False))
        _kept[-1].__enter__()  # type: ignore[attr-defined]
    torch.set_grad_enabled(True)
    torch.set_anomaly_enabled(False)
    for device in ("cpu", "cuda"):
        torch.set_autocast_enabled(device, False)
    torch.set_num_threads(1)  # A pool of threads does not survive a fork.


def forget_groups_and_compiled_code() -> None:
    c10d: Any = dist.distributed_c10d
    world = c10d._world
    tables = [world.pg_map, world.pg_names, world.pg_group_ranks, world.pg_backend_config]
    for table in [*tables, world.pg_to_tag, world.tags_to_pg]:
        _kept.append(dict(table))
        table.clear()
    world.default_pg, world.group_count = None, 0
    if "torch._dynamo" in sys.modules:
        sys.modules["torch._dynamo"].reset_code_caches()


def forks_can_run_backward() -> bool:
    """Tried in a fork, since with a GPU a backward pass here would itself make the answer no."""

    def attempt(_: object) -> bool:
        leaf = torch.ones((), requires_grad=True)
        try:  # Not backward(), whose check of the shapes imports SymPy.
            torch.autograd.graph._engine_run_backward(
                (leaf + 1,), (leaf.detach(),), False, False, (), True, True
            )
        except RuntimeError:
            return False
        return True

    try:
        return answer_of(attempt)
    except ChildDied:
        return False


def has_lost_cuda() -> bool:
    """Whether this is a fork of a process that had started CUDA."""
    return bool(torch.cuda._is_in_bad_fork())


def slow_imports() -> set[str]:
    """Those of PyTorch's lazy imports that take seconds, and have been made."""
    return sys.modules.keys() & {"torch._dynamo"}


def operators() -> set[str]:
    """The registered ones, as ``namespace::name``."""
    return {each.partition(".")[0] for each in _native._dispatch_get_all_op_names()}


def tables_of_module_hooks() -> tuple[dict[str, Any], list[str]]:
    """The namespace that has the hooks of all modules, and the names of the tables in use."""
    namespace = vars(torch.nn.modules.module)
    return namespace, [
        name for name in namespace if name.startswith("_global_") and namespace[name]
    ]


def compiled_from(value: Any) -> tuple[Any, dict[str, Any]] | None:
    """For a function or a module that torch.compile returned, its argument and its keywords."""
    members = vars(value)
    if "_orig_mod" in members.get("_modules", ()):
        original, context = value._orig_mod, value.dynamo_ctx
    elif members.get("_torchdynamo_wrapper_id") == id(value) and "get_compiler_config" in members:
        original = value._torchdynamo_orig_callable
        context = value.__closure__[value.__code__.co_freevars.index("self")].cell_contents
    else:
        return None
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    if not hasattr(backend, "compiler_name"):
        return None
    keywords = {"dynamic": backend.dynamic, "fullgraph": getattr(context, "fullgraph", False)}
    if hasattr(backend, "compiler_fn"):
        return original, {**keywords, "backend": backend.compiler_fn, **backend.kwargs}
    return original, {**keywords, "options": backend.config}
