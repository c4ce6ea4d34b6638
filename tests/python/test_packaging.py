"""The sdist and ci/gpu, as far as they go without another build. ci/offline-install goes on."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "CUDA_VISIBLE_DEVICES": "",
}

# Stands in for rankcheck: it passes on the simulator, and does what the test says on Gloo.
IMITATION = """\
#!{python}
import json, sys, time
backend = "gloo" if "--backend=gloo" in sys.argv else "sim"
subject = dict(name="s", verdict="pass", findings=[], cases=1, replayed=0, seconds=1)
subjects, status = [subject], 0
if backend == "gloo" and "--strict" in sys.argv:
    {on_gloo}
json.dump(dict(backend=backend, subjects=subjects), open(sys.argv[-1], "w"))
sys.exit(status)
"""


def gpu(folder: Path, *arguments: object, root: Path = ROOT) -> tuple[int, dict[str, str]]:
    """The exit status, and each stage's row in the summary."""
    command = list(map(str, [root / "ci/gpu", "--reports", folder, *arguments]))
    status = subprocess.run(command, env=ENVIRONMENT).returncode
    summary = folder / "summary.md"
    rows = re.findall(r"^\| ([a-z-]+) \| (.*)", summary.read_text(), re.M) if status != 4 else []
    return status, dict(rows)


def imitation(folder: Path, on_gloo: str) -> Path:
    path = folder / "imitation"
    path.write_text(IMITATION.format(python=sys.executable, on_gloo=on_gloo))
    path.chmod(0o755)
    return path


def test_the_sdist_carries_what_a_build_needs(tmp_path: Path) -> None:
    made = subprocess.check_output([ROOT / "ci/sdist", tmp_path], env=ENVIRONMENT, text=True)
    sdist = Path(made.strip())
    assert sdist.stat().st_size < 20_000_000
    subprocess.run(["tar", "xf", sdist, "--strip-components=1"], cwd=tmp_path, check=True)

    libraries = tmp_path / "third_party/libraries"
    wanted = (ROOT / "environment.yml").read_text().partition("by pip")[2]
    licensed = {each.parent.name for each in libraries.glob("licenses/*/*")}
    assert licensed == set(re.findall(r"- ([\w-]+)", wanted))
    assert list(libraries.rglob("libclang_rt.fuzzer_no_main*.a"))
    makers_home = f"{Path.home()}/".encode()
    assert not [each for each in libraries.rglob("*.cmake") if makers_home in each.read_bytes()]

    # With no site-packages and no PATH, there is nothing else to import and no way to fetch.
    script = (
        "import sys; sys.path.insert(0, 'cmake'); import build_backend, third_party;"
        "build_backend.build_sdist('again'); print(third_party.LIBRARIES.folder())"
    )
    command = [sys.executable, "-I", "-S", "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, env={"PATH": ""}, text=True)
    assert printed.splitlines()[-1] == str(libraries)


@pytest.mark.nightly
def test_the_smoke_stage_passes_in_a_rehearsal(tmp_path: Path) -> None:
    status, rows = gpu(tmp_path, "--rehearse", "--program", ROOT / "rankcheck", "smoke")
    assert status == 0
    assert [stage for stage, row in rows.items() if not row.startswith("not run")] == ["smoke"]


@pytest.mark.parametrize(
    ("on_gloo", "detail"),
    [
        ("subject['verdict'] = 'inconclusive'", "s: inconclusive, in place of pass"),
        ("subjects = []", "0 subjects"),
        ("status = 5", "exit status 5"),
        ("backend = 'sim'", "ran on sim"),
        ("sys.exit('it broke')", "no report: it broke"),
        ("time.sleep(600)", "outlasted"),
    ],
)
def test_a_failing_stage_hides_no_other(tmp_path: Path, on_gloo: str, detail: str) -> None:
    flags = ["--rehearse", "--limit=4", "--program", imitation(tmp_path, on_gloo)]
    status, rows = gpu(tmp_path, *flags, "conformance", "built-ins")
    assert status == 1
    assert rows["conformance"].startswith("FAILED")
    assert rows["built-ins"].startswith("passed")
    simulated, real = json.loads((tmp_path / "conformance/report.json").read_text())["steps"]
    assert simulated["outcome"] == "passed"
    assert detail in real["detail"]


def test_a_rehearsal_never_counts_as_a_run_on_a_gpu(tmp_path: Path) -> None:
    program = ["--program", imitation(tmp_path, "pass")]
    assert gpu(tmp_path, *program, "--rehearse", "built-ins")[0] == 0
    status, rows = gpu(tmp_path, *program, "conformance")
    assert status == 5
    assert re.match("not run.*CUDA", rows["conformance"])
    assert re.match("not run.*rehearsal", rows["built-ins"])


def test_a_stage_says_that_it_needs_the_build(tmp_path: Path) -> None:
    shutil.copytree(ROOT / "ci", tmp_path / "ci")
    status, rows = gpu(tmp_path / "reports", "--rehearse", "smoke", root=tmp_path)
    assert status == 5
    assert re.match("not run.*run the stage build", rows["smoke"])


def test_an_unknown_stage_is_misuse(tmp_path: Path) -> None:
    assert gpu(tmp_path, "smok")[0] == 4
