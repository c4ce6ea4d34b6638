"""How real ranks are started, joined, lost and ended."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from processes import is_running, listening_addresses, wait_until

TOOLS = Path(sys.executable).parent
TARGETS = ["syncbn/welford", "faulty/spliced_with_local_loss"]
FAULTS = {"syncbn/welford": "pass", "faulty/spliced_with_local_loss": "gradient cut"}
NOTES_ITS_PROCESS = """
    def noted(x):
        if dist.get_world_size() > 1 and dist.get_backend() != "nccl":  # Not on the simulator.
            open(f"rank-{dist.get_rank()}-{os.getpid()}", "w").close()
        return spread(x)
"""


def rank_processes(program, rank="*"):
    return [int(each.name.split("-")[2]) for each in program.folder.glob(f"rank-{rank}-*")]


def torchrun(*flags):
    return [sys.executable, "-m", "torch.distributed.run", *flags, "--no-python"]


@pytest.mark.parametrize("backend", ["mpi", "gloo"])
def test_one_pool_serves_all_cases_and_is_restarted_when_a_rank_is_lost(program, backend):
    source = (
        NOTES_ITS_PROCESS
        + """
    import signal

    def once(sent):
        def loss(x):
            if dist.get_rank() == 1 and not os.path.exists(sent.name):
                open(sent.name, "w").close()
                os.kill(os.getpid(), sent)
            return noted(x)
        return loss

    subject(inputs=X, name="before")(noted)
    subject(inputs=X, name="killed")(once(signal.SIGKILL))
    subject(inputs=X, name="frozen")(once(signal.SIGSTOP))
    subject(inputs=X, name="after")(noted)
    """
    )
    outcome = program.check(
        source,
        *["--backend", backend, "--world-sizes", "1,2", "--dtypes", "fp64"],
        "--timeout",
        "4s",
        cases=20,
    )
    assert outcome.faults() == {
        "before": "pass",
        "killed": "pass",
        "frozen": "pass",
        "after": "pass",
    }
    for name in ("killed", "frozen"):
        (warning,) = outcome[name]["warnings"]
        assert "ank 1" in warning
    assert len(rank_processes(program, 0)) == 3
    wait_until(lambda: not any(map(is_running, rank_processes(program))))


@pytest.mark.parametrize("backend", ["mpi", "gloo"])
def test_no_rank_outlives_a_killed_supervisor(program, backend):
    path = program.write(
        NOTES_ITS_PROCESS
        + """
    @subject(inputs=X, reference=lambda x: x.sum())
    def endless(x):
        noted(x)
        while True:
            pass
    """
    )
    command = [
        program.path,
        "check",
        path,
        "--backend",
        backend,
        "--world-sizes",
        "2",
        "--timeout",
        "1h",
    ]
    with subprocess.Popen(command, cwd=program.folder) as process:
        wait_until(lambda: len(rank_processes(program)) == 2)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, rank_processes(program))))


@pytest.mark.parametrize("backend", ["mpi", "gloo"])
def test_it_joins_mpirun(program, backend):
    launcher = [*program.mpirun, "-n", 3]
    outcome = program("check", *TARGETS, "--backend", backend, "--cases", 20, launcher=launcher)
    assert (outcome.status, outcome.faults()) == (1, FAULTS)
    assert outcome["syncbn/welford"]["coverage"]["world_sizes"] == [1, 2, 3]


def test_it_joins_the_tasks_of_a_slurm_step(program):
    """There is no Slurm here, so this sets the variables that srun would."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    step = {
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_TASKS_PER_NODE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }
    command = [program.path, "check", "clip/local", "--backend", "gloo", "--cases", "20"]
    tasks = [
        subprocess.Popen(
            command,
            cwd=program.folder,
            env=os.environ | step | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    outputs = [task.communicate(timeout=120)[0] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0]
    assert "on 2 gloo ranks" in outputs[0]
    # PyTorch 2.10's Gloo greets on stdout.
    assert [line for line in outputs[1].splitlines() if not line.startswith("[Gloo]")] == []


@pytest.mark.parametrize("backend", ["mpi", "gloo"])
def test_the_ranks_and_their_supervisor_listen_on_loopback_alone(program, backend):
    path = program.write(
        NOTES_ITS_PROCESS
        + """
    @subject(inputs=X, reference=lambda x: x.sum())
    def waits(x):
        noted(x)
        open("ready", "w").close()
        while True:
            pass
    """
    )
    command = [program.path, "check", path, "--backend", backend, "--world-sizes", "2"]
    with subprocess.Popen(command, cwd=program.folder) as process:
        wait_until((program.folder / "ready").exists)
        addresses = [*map(listening_addresses, [process.pid, *rank_processes(program)])]
        process.terminate()
    assert set().union(*addresses) == {"0100007F"}  # 127.0.0.1, as /proc has it.


@pytest.fixture
def two_machines():
    """Two network namespaces, joined by a cable. Yields the command prefix of each."""
    names = [f"rankcheck-{os.getpid()}-{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode:
        pytest.skip("making network namespaces needs iproute2 and root")
    try:
        commands = [
            f"netns add {names[1]}",
            f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}",
        ]
        for host, name in enumerate(names, 1):
            commands += [
                f"-n {name} address add 10.77.0.{host}/24 dev cable",
                f"-n {name} link set cable up",
                f"-n {name} link set lo up",
            ]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def test_it_joins_torchrun_across_two_machines(program, two_machines):
    check = [
        program.path,
        "check",
        *TARGETS,
        "--backend",
        "gloo",
        "--cases",
        "30",
        "--seed",
        "1",
        "--json",
        "report.json",
    ]
    job = ["--nnodes=2", "--nproc-per-node=2", "--master-addr=10.77.0.1"]
    nodes = [
        subprocess.Popen(
            [*machine, *torchrun(*job, f"--node-rank={node}"), *check], cwd=program.folder
        )
        for node, machine in enumerate(two_machines)
    ]
    for node in nodes:
        node.wait(240)
    results = json.loads((program.folder / "report.json").read_text())["subjects"]
    assert [each["verdict"] for each in results] == ["pass", "fail"]
    assert results[0]["coverage"]["world_sizes"] == [1, 2, 3, 4]
