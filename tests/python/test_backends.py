"""The simulator beside the real backends."""

import subprocess
import sys

import pytest
import torch
from runs import caught_and_shrunk

REAL = ["mpi", "gloo"]
NEEDS_NCCL = pytest.mark.skip(
    reason="NCCL needs a GPU and a CUDA build; ci/gpu runs this suite there"
)
NO_GPU = torch.version.cuda and "a GPU is needed, and CUDA finds none"
ONE_FAULT_OF_EACH_CAUSE = [
    "raises_without_affine",
    "branch_that_one_rank_takes",
    "blocking_sends_in_a_cycle",
    "buffer_read_before_wait",
    "rows_in_order_of_arrival",
    "variance_from_raw_moments",
    "result_written_to_a_copy",
    "gather_discarded",
    "mean_of_mean_losses",
    "spliced_without_factor",
    "ring_backward_wrong_way",
    "no_rank_offset",
    "empty_rank_gives_nan",
    "subgroup_ignored",
]


@pytest.mark.parametrize("backend", ["sim", *REAL, pytest.param("nccl", marks=NEEDS_NCCL)])
def test_every_collective_conforms(program, backend):
    suite = program.root / "tests/python/subjects/conformance.py"
    outcome = program("check", suite, "--cases", 25, "--strict", "--backend", backend)
    lacks_all_to_all = backend == "gloo" and torch.__version__ < "2.11"
    assert (outcome.status, outcome.report["backend"]) == (lacks_all_to_all, backend)
    passed = [each for each in outcome.report["subjects"] if each["verdict"] == "pass"]
    assert len(passed) == 14 - lacks_all_to_all
    assert all(each["coverage"]["world_sizes"] == [1, 2, 3, 4, 7] for each in passed)
    if lacks_all_to_all:
        assert outcome.finding("conforms[collective=all_to_all]")["only_on_backend"] == "gloo"


def test_the_simulator_warns_of_exactly_what_gloo_rejects(program):
    arguments = ["check", program.root / "tests/python/subjects/portability.py", "--cases", 1]
    simulated = program(*arguments)
    assert list(simulated.faults().values()) == ["pass"] * 24
    warned = {
        each["name"]
        for each in simulated.report["subjects"]
        if any("Gloo" in text for text in each["warnings"])
    }
    assert "makes[call=int16_all_reduce]" in warned
    assert "makes[call=plain_send]" not in warned
    real = program(*arguments, "--backend", "gloo")
    assert {name for name, fault in real.faults().items() if fault != "pass"} == warned
    assert all(real.finding(name)["only_on_backend"] == "gloo" for name in warned)


@pytest.mark.parametrize("backend", REAL)
def test_the_built_ins_pass(program, backend):
    outcome = program("check", "--backend", backend, "--cases", 6, "--world-sizes", "2-4")
    assert (outcome.status, list(outcome.faults().values())) == (0, ["pass"] * 26)


@pytest.mark.parametrize("backend", REAL)
def test_planted_faults_keep_their_causes(program, backend):
    faults = [f"faulty/{name}" for name in ONE_FAULT_OF_EACH_CAUSE]
    script = [sys.executable, program.root / "bench/planted_faults.py", "--seeds", "1"]
    command = [*script, "--only", *faults, "--", "--backend", backend, "--cases", "25"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert (done.returncode, caught_and_shrunk(done.stdout)) == (0, [True] * len(faults))


def test_open_clips_answers_are_the_same_on_gloo(program):
    outcome = program(
        "check", program.root / "examples/open_clip_losses.py", "--backend", "gloo", "--cases", 30
    )
    assert list(outcome.faults().values()) == [
        "gradient scaled",
        "gradient cut",
        "pass",
        "pass",
        "value local-only",
    ]
    assert (
        "shrunk on the simulator, and fails on gloo too" in outcome.finding("local_loss")["message"]
    )


@pytest.mark.skipif(
    not torch.__version__.startswith("2.13."), reason="the fault is known in PyTorch 2.13"
)
def test_pytorchs_own_gather_is_wrong_on_gloo_alone(program):
    source = "subject('gather', name='nn')(gather)"
    assert program.check(source).faults() == {"nn": "pass"}
    finding = program.check(source, "--backend", "gloo").finding("nn")
    assert (finding["cause"], finding["only_on_backend"]) == ("layout", "gloo")
    assert (len(finding["case"]["rows"]), finding["case"]["upstream_layout"]) == (1, "transposed")
    assert "the backend, gloo, makes the difference" in finding["message"]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--backend", "nccl"], NO_GPU or "no NCCL"),
        (["--backend", "ucc"], "write sim, mpi, gloo or nccl"),
        (["--device", "cuda"], NO_GPU or "has no CUDA"),
        (["--backend", "mpi", "--world-sizes", "512"], "needs 512 real ranks"),
    ],
)
def test_what_is_not_there_exits_4(program, flags, advice):
    outcome = program("check", "clip/local", *flags)
    assert outcome.status == 4
    assert advice in outcome.text
