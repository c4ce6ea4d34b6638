"""Whatever worked with a release still works. record_release.py has made the data."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from processes import wait_until
from record_release import describe, fields_of
from runs import exactly, read_json

import rankcheck

RELEASE = Path(__file__).parents[1] / "released/0ed6cca"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
ACCEPTED = {
    "losses.py::raises": "completes",
    "losses.py::wrong_value": "value",
    "losses.py::wrong_gradient": "gradient",
    "faulty/spliced_without_factor": "gradient",
}
OPERANDS = {
    **dict.fromkeys(["list", "check", "mutate", "fuzz"], "gather/padded"),
    **dict.fromkeys(["replay", "shrink", "corpus minimize"], "cases"),
    "report": "reports/fuzz.json",
    "corpus stats": "corpus",
    "corpus merge": "new corpus",
    "corpus accept": "finding.json",
}
VALUES = {
    "--seed": "1",
    "--cases": "5",
    "--time": "10m",
    "--world-sizes": "2,3-4",
    "--rows": "1-4",
    "--dims": "d=2",
    "--dtypes": "fp32,float64",
    "--autocast": "bf16",
    "--properties": "value,gradient",
    "--backend": "sim",
    "--device": "cpu",
    "-j": "1",
    "--jobs": "1",
    "--timeout": "30s",
    "--shard": "1/1",
    "--out": "out",
    "--json": "out.json",
    "--junit": "out.xml",
    "--html": "out.html",
    "--stryker": "stryker.json",
    "--target": "gather/padded",
    "--min-score": "95%",
    "--only": "subject:all_are_alone",
    "--corpus": "new",
    "--reason": "upstream",
}


@pytest.fixture
def project(program, monkeypatch):
    """The program, in a copy of a project that the release has worked in."""
    shutil.copytree(RELEASE / "project", program.folder, dirs_exist_ok=True)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(program.folder / "summary.md"))
    return program


def lost_from(old, new, path=""):
    """The paths at which `new` lacks or changes something of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(f"{path}.{key}", each, new.get(key, ...)) for key, each in old.items()]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(f"{path}[]", *each) for each in zip(old, new, strict=True)]
    else:
        return [] if old == new else [path]
    return [lost for inner, one, other in pairs for lost in lost_from(one, other, inner)]


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_a_command_accepts_every_flag_that_it_did(project, command):
    shutil.copytree(project.root / "corpus/gather", project.folder / "cases")
    (finding,) = project.folder.glob("corpus/findings/raises/*.json")
    shutil.copy(finding, project.folder / "finding.json")
    flags = [f"{each} {VALUES.get(each, '')}" for each in INTERFACE["flags"][command].split()]
    assert exactly(project, *" ".join([command, OPERANDS[command], *flags]).split())[0] == 0
    assert read_json(project, "out.json")["format"] == 1


@pytest.mark.parametrize("flag", ["--version", "--help", "-h"])
def test_the_program_still_describes_itself(program, flag):
    status, text = exactly(program, flag)
    assert (status, "rankcheck" in text) == (0, True)


@pytest.mark.parametrize("line", INTERFACE["runs"])
def test_a_run_has_the_same_status_and_every_field_that_it_had(project, line):
    released = INTERFACE["runs"][line]
    assert exactly(project, *line.split(), "--json", "out.json")[0] == released["status"]
    if released["fields"]:
        assert set(released["fields"]) - fields_of(read_json(project, "out.json")) == set()


def test_an_interrupt_still_exits_2(program):
    command = [program.path, "fuzz", "gather/padded", "--corpus", "corpus", "--time", "2m"]
    with subprocess.Popen(command, cwd=program.folder) as process:
        wait_until(lambda: any(program.folder.glob("corpus/*/*.json")))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 2


def test_every_built_in_keeps_its_name(program):
    names = {each["name"] for each in program("list").report["subjects"]}
    assert set(INTERFACE["built_ins"]) - names == set()


@pytest.mark.parametrize("name", INTERFACE["python"])
def test_a_python_name_can_be_used_as_it_was(name):
    assert name in rankcheck.__all__
    member = getattr(rankcheck, name)
    old, new = INTERFACE["python"][name], describe(member)
    assert set(old) - set(new) == set()
    positional = [each for each in old if each.startswith("positional")]
    assert new[: len(positional)] == positional
    if not isinstance(member, type):
        assert [each for each in set(new) - set(old) if "=" not in each and "*" not in each] == []


@pytest.mark.parametrize("target", ACCEPTED)
def test_an_accepted_finding_is_still_accepted(project, target):
    outcome = project("fuzz", target, "--cases", 40, "--corpus", "corpus")
    (subject,) = outcome.report["subjects"]
    found = [(e["property"], e["status"], e["accepted_because"]) for e in subject["findings"]]
    assert found == [(ACCEPTED[target], "accepted", "upstream")]
    assert (outcome.status, subject["fixed"]) == (0, [])
    assert subject["replayed"] > 0


def test_a_stored_finding_is_fixed_once_its_fault_is_mended(project):
    (project.folder / "mended").touch()
    outcome = project("fuzz", "losses.py::wrong_value", "--cases", 10, "--corpus", "corpus")
    assert (outcome.status, outcome["wrong_value"]["findings"]) == (0, [])
    (fixed,) = outcome["wrong_value"]["fixed"]
    assert fixed["property"] == "value"
    assert {"cause", "first_seen", "case_file"} <= set(fixed)


def test_the_stored_findings_still_replay(project):
    outcome = project("replay", "corpus/findings")
    found = {each["name"]: each["findings"][0]["property"] for each in outcome.report["subjects"]}
    assert found == {target.split("::")[-1]: each for target, each in ACCEPTED.items()}
    assert outcome.status == 1


@pytest.mark.parametrize(
    ("inputs", "whole"),
    [
        (["shard-1", "shard-2"], "merged"),
        *(([each], each) for each in ("merged", "fuzz", "mutate")),
    ],
)
def test_a_stored_report_opens_whole_and_turns_into_every_format(project, inputs, whole):
    formats = ["--junit", "out.xml", "--html", "out.html", "--stryker", "stryker.json", "--github"]
    outcome = project("report", *(f"reports/{each}.json" for each in inputs), *formats)
    stored = read_json(project, f"reports/{whole}.json")
    assert outcome.status == INTERFACE["report_statuses"][whole]
    assert lost_from(stored, outcome.report) == []
    names = [each["name"] for each in stored["subjects"]]
    tests = list(ElementTree.parse(project.folder / "out.xml").iter("testcase"))
    assert [each.get("name") for each in tests] == names
    failed = [each["verdict"] == "fail" for each in stored["subjects"]]
    assert [each.find("failure") is not None for each in tests] == failed
    for document in ("out.html", "summary.md"):
        text = (project.folder / document).read_text().replace("\\", "")
        assert [each for each in names if each not in text] == []
    files = read_json(project, "stryker.json")["files"].values()
    mutants = [each for subject in stored["subjects"] for each in subject.get("mutants", [])]
    assert sum(len(each["mutants"]) for each in files) == len(mutants)


@pytest.mark.skipif("RANKCHECK_EXAMPLE" not in os.environ, reason="ci/test builds the example")
def test_the_cpp_example_still_builds_and_gets_its_verdicts(program):
    library = program.root / "build/default/lib/libreleased_example.so"
    outcome = program("check", library, "--cases", 20)
    assert outcome.faults() == {"first_try": "gradient cut", "mended": "pass"}
