"""What the stand-in's unit tests share. They need no engine."""

import contextlib
import importlib.util
import sys

import pytest
import torch.distributed as dist

from rankcheck import _stand_in, _stand_in_host


@contextlib.contextmanager
def run(*, active=True):
    """Gives a Use, which is filled in when the run ends."""
    use = _stand_in.Use()
    _stand_in.enter(active)
    try:
        yield use
    finally:
        vars(use).update(vars(_stand_in.leave()))


@contextlib.contextmanager
def raising(kind):
    """Before Python 3.12, the stand-in learns of an exception only from the engine."""
    with pytest.raises(kind) as raised:
        yield
    if sys.version_info < (3, 12):
        _stand_in.cannot_run_here(raised.value)


def import_source(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("import torch\n" + source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """Forgets what the stand-in keeps for a process's life. This is rank 1 of 4 on its node."""
    monkeypatch.setattr(_stand_in_host, "_doubted", set())
    monkeypatch.setattr(_stand_in, "_notes_of_imports", [])
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")


@pytest.fixture
def one_rank(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()
