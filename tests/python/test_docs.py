"""Runs each page's snippets in order, in one folder, with smaller budgets.

A block whose first line names a file is written there. `bash` blocks need a cluster or a build.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_of(page):
    return re.findall(
        r"^```(sh|python|toml|json|cpp|cmake)\n(.*?)^```", page.read_text(), re.M | re.S
    )


def shortened(command):
    command = re.sub(r"--time \S+", "--time 1s", command)
    return re.sub(r"rankcheck (check|mutate)\b", r"\g<0> --cases 20 --seed 1", command)


def run_commands(block, folder):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(ROOT), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTEST_PLUGINS": "pytest_rankcheck",
    }
    for line in block.splitlines():
        if line.startswith("ci/test"):
            continue
        command = shortened(line.removeprefix("./"))
        status = subprocess.run(["bash", "-c", command], cwd=folder, env=environment).returncode
        assert status == (1 if "# Exits 1" in line else 0), line


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_snippets_work(program, page):
    examples = "".join(
        each.read_text() for each in ROOT.glob("examples/**/*.*") if each.suffix != ".pyc"
    )
    for language, block in blocks_of(page):
        if named := re.match(r"# (\S+\.\w+)\n", block):
            (program.folder / named[1]).write_text(block)
        elif language == "sh":
            run_commands(block, program.folder)
        elif language == "python":
            subprocess.run([sys.executable, "-c", block], cwd=program.folder, check=True)
        elif language == "json":
            (program.folder / "case.json").write_text(block)
            assert list(program("replay", "case.json").faults().values()) == ["pass"]
        else:  # The examples are compiled.
            assert [line for line in block.splitlines() if line not in examples] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", page.read_text()):
        titles = re.findall(r"^#+ (.*)", (page.parent / (file or page)).read_text(), re.M)
        anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
        assert anchor in {"", *anchors}, file
