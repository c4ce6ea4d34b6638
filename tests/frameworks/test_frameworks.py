"""Holds the verdicts on code that uses other libraries to what real Gloo processes compute."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).resolve().parent
ENVIRONMENT = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def on_gloo(file, ranks, folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    output = folder / f"{ranks}.pt"
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run([*launcher, HERE / "on_gloo.py", file.stem, output], env=ENVIRONMENT, check=True)
    return torch.load(output)


@pytest.mark.parametrize("file", sorted(HERE.glob("with_*.py")), ids=lambda file: file.stem)
def test_verdicts_are_those_of_real_processes(file, tmp_path):
    alone, together = on_gloo(file, 1, tmp_path), on_gloo(file, 2, tmp_path)
    truth = {
        name: "pass" if torch.allclose(together[name], alone[name], atol=1e-6) else "fail"
        for name in alone
    }
    assert truth == {name: "pass" if name.startswith("right") else "fail" for name in alone}
    for backend in ("sim", "gloo"):
        report = tmp_path / f"{backend}.json"
        flags = ["--backend", backend, "--world-sizes", "1-4", "--cases", "30", "--seed", "1"]
        command = [sys.executable, "-m", "rankcheck", "check", file, *flags, "--json", report]
        subprocess.run(command, cwd=tmp_path)
        subjects = json.loads(report.read_text())["subjects"]
        assert {each["name"]: each["verdict"] for each in subjects} == truth
        properties = {finding["property"] for each in subjects for finding in each["findings"]}
        assert properties <= {"value", "gradient"}


@pytest.mark.parametrize(
    ("example", "causes"),
    [
        ("megatron_loss", [None, "unknown"]),
        ("trainer", [None, "unweighted"]),
        ("gathered_losses", [None, None, "pairs"]),
    ],
)
def test_the_examples_on_libraries_give_the_known_answers(example, causes, tmp_path):
    flags = ["--world-sizes", "1-3", "--cases", "20", "--seed", "1", "--json", "report.json"]
    file = HERE.parents[1] / "examples" / f"{example}.py"
    subprocess.run([sys.executable, "-m", "rankcheck", "check", file, *flags], cwd=tmp_path)
    subjects = json.loads((tmp_path / "report.json").read_text())["subjects"]
    assert [each["verdict"] for each in subjects] == ["fail" if c else "pass" for c in causes]
    finding = subjects[-1]["findings"][0]
    assert (finding["cause"], len(finding["case"]["rows"])) == (causes[-1], 2)
