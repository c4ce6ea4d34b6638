"""Subjects that never finish, and runs that are cut short."""

import json
import os
import signal
import subprocess

import pytest
from processes import is_running, wait_until


def test_each_way_to_go_wrong_is_a_finding_and_the_rest_still_runs(program):
    outcome = program.check(
        """
        def on_rank_one(action):
            def loss(x):
                if dist.get_rank() == 1:
                    action()
                return spread(x)
            return loss

        def spin():
            while True:
                pass

        import ctypes, sys
        for name, action in {
            "raises": lambda: {}["<key>"], "aborts": os.abort, "exits": sys.exit,
            "segfaults": lambda: ctypes.string_at(0), "spins": spin, "fine": lambda: None,
        }.items():
            subject(inputs=X, name=name)(on_rank_one(action))
        """,
        "--timeout",
        "3s",
    )
    assert outcome.status == 1
    assert outcome.faults() == {
        "raises": "completes exception",
        "aborts": "completes crash",
        "exits": "completes exception",
        "segfaults": "completes crash",
        "spins": "completes hang",
        "fine": "pass",
    }
    for name, word in [
        ("raises", "KeyError"),
        ("aborts", "SIGABRT"),
        ("segfaults", "SIGSEGV"),
        ("spins", "in spin"),
    ]:
        finding = outcome.finding(name)
        assert finding["case"]["rows"] == [1, 1]
        assert all(each in finding["message"] for each in ("Rank 1", word, "subjects.py"))


def test_a_skipped_collective_needs_no_timeout_and_names_the_line(program):
    path = program.write(
        """
        @subject("gather")
        def skips(x):
            if dist.get_rank() == 0:
                dist.barrier()
            return gather(x)
        """
    )
    line = path.read_text().splitlines().index("        dist.barrier()") + 1
    finding = program("check", path, "--timeout", "24h").finding("skips")
    assert (finding["property"], finding["cause"]) == ("collectives", "mismatch")
    assert f"barrier() at subjects.py:{line}" in finding["message"]
    assert "all_gather([1, 1] float64) at subjects.py" in finding["message"]


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 2), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_an_interrupt_keeps_the_findings_and_leaves_no_process(program, sent, status):
    path = program.write(
        """
        @subject("gather")
        def wrong(x):
            return x

        @subject("gather")
        def endless(x):
            open(f"worker-{os.getpid()}", "w").close()
            while True:
                pass
        """
    )
    command = [program.path, "check", path, "--timeout", "1h", "--json", "report.json"]
    with subprocess.Popen(command, cwd=program.folder, start_new_session=True) as process:
        wait_until(lambda: any(program.folder.glob("worker-*")))
        os.killpg(process.pid, sent)
        assert process.wait(60) == status
    workers = [each.name.removeprefix("worker-") for each in program.folder.glob("worker-*")]
    wait_until(lambda: not any(map(is_running, workers)))
    assert len(list(program.folder.glob(".rankcheck/wrong/*.json"))) == 1
    if sent == signal.SIGINT:
        report = json.loads((program.folder / "report.json").read_text())
        assert [each["verdict"] for each in report["subjects"]] == ["fail", "inconclusive"]


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(program):
    reader, terminal = os.openpty()
    with subprocess.Popen(
        [program.path, "check", "gather/padded"], cwd=program.folder, stderr=terminal
    ) as process:
        shown = b""
        while b"gather/padded [" not in shown:
            shown += os.read(reader, 1024)
        assert process.wait(60) == 0
    os.close(reader)
    os.close(terminal)
    assert "gather/padded [" not in program("check", "gather/padded").text
