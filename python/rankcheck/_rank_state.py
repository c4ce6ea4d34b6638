"""One rank's share of Python's process-wide state: its variables and its groups."""

from __future__ import annotations

import threading
from types import TracebackType

import torch

from rankcheck import (
    _debugger,
    _environment,
    _native,
    _random_state,
    _stand_in,
    _torch_dtensors,
    _torch_hooks,
    _torch_surrogates,
)
from rankcheck._numpy_watch import NumpyWatch


class RankState:
    """For one run. Where ranks are threads, one runs at a time, and its share is swapped in."""

    def __init__(
        self,
        rank: int,
        world_size: int,
        node: tuple[int, int],
        on_gpu: bool,
        has_stand_in: bool,
        has_own_process: bool,
    ) -> None:
        if on_gpu:
            # Until then `checkpoint` saves no GPU's random state, and seeds wait in a queue.
            torch.cuda.init()
            _torch_hooks.send_objects_from_gpu()
        self._numbers = {
            b"RANK": rank,
            b"LOCAL_RANK": node[0],
            b"GROUP_RANK": rank // node[1],
            b"WORLD_SIZE": world_size,
            b"LOCAL_WORLD_SIZE": node[1],
        }
        self._groups = _torch_hooks.RankGroups(world_size, has_own_process=has_own_process)
        self._has_own_process = has_own_process
        self.resume()
        _environment.write_numbers()
        _torch_dtensors.watch()
        self.numpy_watch = NumpyWatch()
        self.surrogates: set[str] = set()
        self._on_gpu = on_gpu
        if not on_gpu:
            _stand_in.enter(has_stand_in)
        if has_own_process:
            _debugger.start_rank(rank)

    def close(self) -> None:
        self.numpy_watch.stop()
        _torch_surrogates.stop()
        # What they cache holds one rank's place in a mesh.
        if _torch_dtensors.have_been_made() and not self._has_own_process:
            _native.want_own_process()
        if self._on_gpu:
            return
        use = _stand_in.leave()
        if use.wanted:
            _native.want_stand_in()
        for note in use.notes:
            _native.note(note)

    def seed(self, value: int) -> None:
        if self._has_own_process:
            _random_state.seed(value)

    def resume(self) -> None:
        _environment.Watched.numbers = self._numbers
        self._groups.become_current()

    has_drawn = staticmethod(_random_state.has_drawn_since_seed)

    def use_surrogates(self, declared: list[str]) -> None:
        _torch_surrogates.start(declared, self.surrogates)

    enclosing_function = staticmethod(_torch_surrogates.enclosing_function)
    is_on_host = staticmethod(_stand_in.is_on_host)

    @staticmethod
    def has_other_threads() -> bool:
        return threading.active_count() > 1


def look_at_exception(error: BaseException, trace: TracebackType | None, on_gpu: bool) -> None:
    """For one that ends a rank's run."""
    if not on_gpu and (reason := _stand_in.cannot_run_here(error.with_traceback(trace))):
        _native.cannot_run(reason)
    _debugger.after_exception(error, trace)
