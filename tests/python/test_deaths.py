"""A crash or a hang is a finding only if it recurs, and a reader that leaves loses no work."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import wait_until
from runs import read_json

STALLS_ONCE = """
    import time

    @subject(inputs=X)
    def loss(x):
        if dist.get_world_size() > 1 and not os.path.exists("stalled"):
            open("stalled", "w").close()
            open(f"worker-{os.getpid()}", "w").close()
            time.sleep(60)
        return spread(x)
"""


def test_a_worker_that_is_killed_once_from_outside_is_a_warning(program):
    with ThreadPoolExecutor() as threads:
        run = threads.submit(program.check, STALLS_ONCE, "--jobs", 1, cases=10)
        wait_until(lambda: any(program.folder.glob("worker-*")))
        (worker,) = program.folder.glob("worker-*")
        os.kill(int(worker.name.removeprefix("worker-")), signal.SIGKILL)
        outcome = run.result()
    assert (outcome.status, outcome.faults()) == (0, {"loss": "pass"})
    assert outcome["loss"]["cases"] == 10
    (warning,) = (each for each in outcome["loss"]["warnings"] if "SIGKILL" in each)
    assert re.search(r"\d ?MB", warning)
    assert not list(program.folder.glob(".rankcheck/**/*.json"))


def test_a_stall_that_does_not_recur_is_a_warning(program):
    outcome = program.check(STALLS_ONCE, "--jobs", 1, "--timeout", "2s", cases=10)
    assert (outcome.status, outcome.faults()) == (0, {"loss": "pass"})
    assert outcome["loss"]["warnings"]


@pytest.mark.parametrize("target", ["faulty/no_rank_offset", "subjects.py"])
def test_a_closed_pipe_keeps_the_reports_the_case_and_the_status(program, target):
    program.write("subject('gather')(lambda x: x)")
    reader, writer = os.pipe()
    os.close(reader)  # As `head -1` does, but before any line, so that there is no race.
    command = [program.path, "check", target, "--seed", "1", "--json", "r.json", "--junit", "r.xml"]
    done = subprocess.run(command, cwd=program.folder, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 1
    (subject,) = read_json(program, "r.json")["subjects"]
    assert (program.folder / subject["findings"][0]["case_file"]).is_file()
    assert "<failure" in (program.folder / "r.xml").read_text()
