"""pytest and rankcheck.check give the command's verdicts, whatever their process did before."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from processes import is_running, wait_until

ON_BOTH_MACHINES = pytest.mark.parametrize("has_gpu", [False, True], ids=["cpu", "gpu"])


def start(folder, has_gpu, *arguments):
    shutil.copytree(Path(__file__).with_name("callers"), folder, dirs_exist_ok=True)
    path = [str(folder / "site-packages"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    environment |= {"IMITATE_A_GPU": "1"} if has_gpu else {}
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment)


@ON_BOTH_MACHINES
def test_a_suite(tmp_path, has_gpu):
    flags = ["-p", "pytest_rankcheck", "--rankcheck-cases=5", "--rankcheck-seed=1"]
    assert start(tmp_path, has_gpu, "-m", "pytest", "suite.py", *flags).wait() == 0


@ON_BOTH_MACHINES
def test_a_script(tmp_path, has_gpu):
    assert start(tmp_path, has_gpu, "script.py").wait() == 0


def descendants(process):
    tasks = Path(f"/proc/{process}/task").glob("*/children")
    children = [int(each) for task in tasks for each in task.read_text().split()]
    return [*children, *(each for child in children for each in descendants(child))]


@ON_BOTH_MACHINES
def test_an_interrupt_or_a_kill_leaves_no_process_behind(tmp_path, has_gpu):
    script = """if True:
        import signal, time, machine
        signal.signal(signal.SIGINT, signal.default_int_handler)
        machine.train()
        for name in ("first", "second"):
            try:
                machine.holds(lambda: open(name, "w").close() or time.sleep(100))
            except KeyboardInterrupt:
                pass
    """
    caller = start(tmp_path, has_gpu, "-c", script)
    try:
        for name, number in [("first", signal.SIGINT), ("second", signal.SIGKILL)]:
            wait_until(lambda name=name: (tmp_path / name).exists() or caller.poll() is not None)
            started = descendants(caller.pid)
            assert len(started) >= 2 + has_gpu
            caller.send_signal(number)
            wait_until(lambda started=started: not any(map(is_running, started)))
    finally:
        caller.kill()
        caller.wait()
