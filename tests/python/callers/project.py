"""The user's own code, which a fresh process can import."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import torch.distributed as dist

SCALE = 1
SETTINGS = {}
LOCK = threading.Lock()
POOL = ThreadPoolExecutor(1)
UNPICKLABLE = (each for each in range(3))
_size = None
_teacher = None


def size():
    """Outside a group it gives what no rank has."""
    return dist.get_world_size() if dist.is_initialized() else -1


def factor():
    return 1


@functools.cache
def settings():
    return SimpleNamespace(scale=1)


def teacher():
    global _teacher
    if _teacher is None:
        _teacher = "large"
    return _teacher


class Loss:
    weight = 1


@functools.lru_cache
def size_in_a_cache():
    return size()


def size_in_a_global():
    global _size
    if _size is None:
        _size = size()
    return _size
