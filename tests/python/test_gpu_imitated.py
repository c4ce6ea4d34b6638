"""What happens on a GPU, imitated on the CPU."""

import subprocess
import sys

import pytest

RUINED_BY_A_BAD_LABEL = """
    ruined = []

    @subject(inputs=X, dims={"d": (1, 9)})
    def loss(x):
        if dist.get_rank() == 1 and x.shape[1] > 2:
            ruined.append(True)
        if ruined:
            raise torch.AcceleratorError("CUDA error: device-side assert triggered")
        return spread(x)
"""

# As PyTorch's own layer does, it syncs in training mode alone.
BATCH_NORM = """
    def total(x):
        return dist.nn.all_reduce(x.contiguous())

    class Norm(nn.BatchNorm1d):
        def forward(self, x):
            if not self.training:
                return super().forward(x) * self.in_eval_mode
            count = total(torch.tensor([len(x)], dtype=x.dtype))
            centred = x - total(x.sum(0)) / count
            return centred / (total(centred.square().sum(0)) / count + self.eps).sqrt()

    @subject(
        "syncbn",
        dtypes=["float64"],
        options={"ndim": [2], "affine": [False], "track_running_stats": [False]},
        variants={"factor": [1, 2]},
    )
    def norm(channels, eps, momentum, affine, track_running_stats, group, factor):
        layer = Norm(channels, eps, momentum, affine, track_running_stats)
        layer.in_eval_mode = factor
        return layer
"""


@pytest.mark.parametrize("backend", ["sim", "gloo"])
def test_a_device_side_assert_is_a_finding_and_spoils_no_other_case(program, backend):
    outcome = program.check(RUINED_BY_A_BAD_LABEL, "--backend", backend, "--world-sizes", "1-2")
    assert outcome.faults() == {"loss": "completes exception"}
    assert outcome.finding("loss")["case"]["dims"] == {"d": 3}
    assert not any(each["discarded"] for each in outcome["loss"]["coverage"]["dtypes"].values())


def test_asking_for_a_gpu_at_import_does_not_start_cuda(program, monkeypatch):
    monkeypatch.delenv("PYTORCH_NVML_BASED_CUDA_CHECK", raising=False)
    source = """
        def poisons_forks():
            raise AssertionError("the CUDA runtime was asked")

        torch.cuda._is_compiled = lambda: True
        torch.cuda.device_count = lambda: 0
        torch._C._cuda_getDeviceCount = poisons_forks
        torch.cuda.is_available()
        torch.cuda._is_compiled = lambda: False
        subject(inputs=X)(spread)
    """
    assert program.check(source, cases=10).faults() == {"spread": "pass"}


def test_a_rank_on_a_gpu_starts_pythons_side_of_cuda():
    script = """if True:
        import os, torch
        from rankcheck._rank_state import RankState
        torch.cuda.init = lambda: print("init")
        RankState(0, 4, (0, 4), False, False, False).close()
        RankState(3, 4, (1, 2), True, False, False)
        print(*map(os.environ.get, ["RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE"]))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "init\n3 1 2\n"


def test_batch_norm_may_use_each_ranks_own_batch_in_eval_mode(program):
    verdicts = {
        each["name"]: each["verdict"]
        for each in program.check(BATCH_NORM, cases=80).report["subjects"]
    }
    assert verdicts == {"norm[factor=1]": "pass", "norm[factor=2]": "fail"}


@pytest.mark.parametrize("backend", ["gloo", "mpi"])
def test_groups_that_pile_up_are_closed_and_made_again(program, backend):
    source = """
        import random

        @subject(inputs={**X, "seed": rankcheck.choice(*range(1000))}, dtypes=["float64"])
        def many_groups(x, seed):
            world, draw = dist.get_world_size(), random.Random(seed)
            for _ in range(6):
                members = [0, *(rank for rank in range(1, world) if draw.random() < 0.5)]
                group, count = dist.new_group(members), torch.ones(1)
                if dist.get_rank() in members:
                    dist.all_reduce(count, group=group)
                    assert count == len(members)
            if dist.get_backend() != "rankcheck" and dist.get_rank() == 0:
                with open("descriptors", "a") as counts:
                    print(len(os.listdir("/proc/self/fd")), file=counts)
            return spread(x)
    """
    flags = ["--backend", backend, "--world-sizes", 8, "--properties", "value"]
    assert program.check(source, *flags, cases=24).faults() == {"many_groups": "pass"}
    counts = list(map(int, (program.folder / "descriptors").read_text().split()))
    if backend == "gloo":  # MPI's groups hold no descriptors.
        assert min(counts[counts.index(max(counts)) :]) < max(counts) / 2
