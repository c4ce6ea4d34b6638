"""A user's tests, each of which does something to its process and then checks a subject."""

import contextlib
import math
import os
import sys
import threading
import types
from unittest import mock

import machine
import project
import pytest
import toolkit
import torch
import torch.distributed as dist
import torch.nn.functional as F
from accelerate.state import PartialState
from machine import X, check, expecting, gather, holds
from torch.utils._python_dispatch import TorchDispatchMode

import rankcheck

FROM_A_FIXTURE = None


@pytest.fixture(scope="session", autouse=True)
def _trained():
    machine.train()


@rankcheck.subject(inputs=X, world_sizes=[2])
def collected(x):
    return gather(x).logsumexp(0).sum()


def cut(x):
    return (
        gather(x.detach()).logsumexp(0).sum() + x.mean()
        if project.size() > 1
        else collected(x) + x.mean()
    )


def test_the_imitation_refuses_forks():
    if (child := os.fork()) == 0:
        with contextlib.suppress(RuntimeError):
            torch.ones(1, requires_grad=True).sum().backward()
            os._exit(0)
        os._exit(1)
    assert bool(os.waitpid(child, 0)[1]) == machine.HAS_GPU


def test_a_fault_is_found_and_saved_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (finding,) = check(rankcheck.subject(inputs=X)(cut)).findings
    assert (finding.property, finding.cause) == ("gradient", "cut")
    assert finding.case_file.resolve().is_relative_to(tmp_path)
    assert "def cut(x)" in finding.script_file.read_text()


def test_misuse_is_still_named():
    with pytest.raises(rankcheck.UsageError, match="write --cases"):
        check(collected, caess=1)


def test_patches_and_a_fixtures_globals_reach_the_ranks(monkeypatch):
    monkeypatch.setattr(project, "SCALE", 2)
    monkeypatch.setattr(project, "factor", lambda: 3)
    monkeypatch.setattr(project.Loss, "weight", 4)
    monkeypatch.setitem(project.SETTINGS, "margin", 5)
    monkeypatch.setattr(project.settings(), "scale", 6)
    monkeypatch.setattr(toolkit, "EPSILON", 7)
    monkeypatch.delattr(project, "teacher")
    globals()["FROM_A_FIXTURE"] = torch.tensor(8)
    toolkit.set_precision("high")

    def is_as_wanted():
        own = project.SCALE, project.factor(), project.Loss().weight, project.SETTINGS["margin"]
        others = project.settings().scale, toolkit.EPSILON, FROM_A_FIXTURE, toolkit.precision()
        assert not hasattr(project, "teacher")
        return (*own, *others) == (2, 3, 4, 5, 6, 7, 8, "high")

    # The cache behind settings() earns it processes.
    notes = tuple(each for each in holds(is_as_wanted).notes if "process of its own" not in each)
    assert notes == holds(lambda: True).notes


def test_patches_of_pytorch_and_mocks_reach_the_ranks(monkeypatch):
    relu = F.relu
    monkeypatch.setattr(F, "relu", lambda x, inplace: relu(x) + 1)
    monkeypatch.setattr(F, "gelu", torch.neg)
    monkeypatch.setattr(torch.Tensor, "erfinv", lambda _: 3, raising=False)
    monkeypatch.setattr(math, "tau", 4)

    def is_as_wanted():
        one = torch.ones(())
        patched = torch.nn.ReLU()(one), F.gelu(one), one.erfinv(), math.tau
        return (*patched, project.factor(), project.Loss().weight) == (2, -1, 3, 4, 5, 6)

    with (
        mock.patch("project.factor", autospec=True, return_value=5),
        mock.patch("project.Loss") as made,
    ):
        made.return_value.weight = 6
        holds(is_as_wanted)


def test_the_path_the_environment_and_the_folder_reach_the_ranks(tmp_path, monkeypatch):
    (tmp_path / "late.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLAVOUR", "plain")
    stub = types.ModuleType("fused_kernels")
    stub.VALUE = 2
    monkeypatch.setitem(sys.modules, "fused_kernels", stub)

    def is_as_wanted():
        import fused_kernels
        import late

        found = late.VALUE, fused_kernels.VALUE, os.environ["FLAVOUR"], os.path.exists("late.py")
        return found == (1, 2, "plain", True)

    holds(is_as_wanted)


def test_what_a_subject_prints_is_captured(capfd):
    assert check(expecting(lambda: os.write(1, b"from a rank")), show_output=True)
    assert "from a rank" in capfd.readouterr().err


def test_what_a_subject_prints_bypasses_a_notebooks_stream(tmp_path):
    with open(tmp_path / "cell", "w") as cell, contextlib.redirect_stdout(cell):
        holds(lambda: print("from a rank", flush=True) is None)
    assert not (tmp_path / "cell").read_text()


def test_a_closure_over_what_cannot_be_pickled_works_or_is_named():
    numbers = (each for each in range(3))
    holds(lambda: project.UNPICKLABLE is not None)
    if machine.HAS_GPU:
        with pytest.raises(rankcheck.UsageError, match=r"has run backward\(\).*generator"):
            holds(lambda: numbers is not None)
    else:
        holds(lambda: numbers is not None)


def test_what_was_remembered_about_this_process_is_forgotten_by_the_ranks_alone():
    def sizes():
        own = project.size_in_a_cache(), project.size_in_a_global()
        return {*own, toolkit.initialise(), PartialState().num_processes}

    assert sizes() == {-1}
    result = holds(lambda: min(sizes()) > 0)
    assert "each rank began without" in str(result)
    assert sizes() == {-1}


def test_state_that_is_patched_or_knows_no_rank_is_kept(monkeypatch):
    project._teacher = "small"
    monkeypatch.setattr(project, "_size", 77)
    holds(lambda: (project.teacher(), project.size_in_a_global()) == ("small", 77))


class Refusing(TorchDispatchMode):
    def __torch_dispatch__(self, *_):
        raise AssertionError("the caller's mode was used")


def test_modes_are_left_here():
    def modes():
        made = torch.ones(1, 1, requires_grad=True)
        product = made @ made
        return product.dtype, product.device.type, product.requires_grad, torch.is_anomaly_enabled()

    plain = modes()
    with contextlib.ExitStack() as stack:
        stack.enter_context(toolkit.in_half_precision())
        stack.enter_context(torch.autograd.set_detect_anomaly(True))
        stack.enter_context(torch.autocast("cpu"))
        stack.enter_context(torch.device("meta"))
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(str, str))
        stack.enter_context(torch.inference_mode())
        before = modes()
        with Refusing():
            result = holds(lambda: modes() == plain)
        assert modes() == before != plain
    assert "torch.float16 was undone" in str(result)


def test_a_process_that_started_cuda_uses_forks_only_where_it_must_and_can(monkeypatch):
    def needs_cuda():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")

    if machine.HAS_GPU:
        pytest.skip("its forks cannot run at all")
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    numbers = (each for each in range(3))
    assert "fresh process" in str(holds(lambda: True))
    assert "fresh process" not in str(holds(lambda: numbers))
    with pytest.raises(rankcheck.UsageError, match=r"has started CUDA.*generator"):
        holds(lambda: numbers and needs_cuda())


def test_other_threads_are_left_here():
    project.POOL.submit(int).result()
    holder = threading.Thread(target=project.LOCK.acquire)
    holder.start()
    holder.join()
    holds(lambda: not project.LOCK.locked() and project.POOL.submit(bool, 1).result(10))
    assert project.LOCK.locked()


def test_a_group_of_this_process_is_left_here(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        dist.new_group([0])
        holds(lambda: dist.get_world_size(dist.new_group()) == dist.get_world_size())
        dist.all_reduce(torch.ones(1))
    finally:
        dist.destroy_process_group()
