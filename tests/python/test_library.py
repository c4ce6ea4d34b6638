"""rankcheck from inside a user's script, test suite and project."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

SUBJECTS = """
    import pytest

    @subject(inputs=X, variants={"detach": [False, True]})
    def loss(x, detach):
        return spread(x.detach() if detach and dist.get_world_size() > 1 else x) + x.mean()

    @pytest.mark.skip(reason="not today")
    @subject("gather")
    def test_skipped(x):
        return x
"""


def python(program, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=program.folder, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    return done


def test_check_returns_typed_data_and_leaves_the_process_as_it_was(program):
    script = """
    big = torch.randn(600, 600)
    (big @ big).tanh().sum()  # Starts PyTorch's threads, which a fork does not have.
    threads = torch.get_num_threads()
    good = rankcheck.check(loss, name="loss[detach=False]", cases=20, seed=3, dims={"d": (2, 4)})
    assert (good.passed, good.cases, good.seed, good.findings) == (True, 20, 3, ())
    bad = rankcheck.check(loss, name="loss[detach=True]", world_sizes=[2, 3], cases=20)
    (finding,) = bad.findings
    assert not bad and "Smallest case" in str(bad)
    assert (finding.cause, finding.case["rows"]) == ("cut", [1, 1])
    assert finding.case_file.exists()
    for call in (lambda: rankcheck.check(loss), lambda: rankcheck.check(test_skipped, caes=1)):
        with pytest.raises(rankcheck.UsageError):
            call()
    assert not dist.is_initialized() and torch.get_num_threads() == threads
    assert "RANK" not in os.environ
    """
    done = python(program, program.write(SUBJECTS + script))
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("workers", [0, 2])
def test_the_plugin_collects_subjects(program, workers):
    program.write(SUBJECTS, "test_losses.py")
    flags = [f"-n{workers}", "--rankcheck-seed=7", "--rankcheck-cases=20", "--junit-xml=out.xml"]
    done = python(program, "-m", "pytest", "-p", "pytest_rankcheck", *flags)
    tests = ElementTree.parse(program.folder / "out.xml").iter("testcase")
    assert {test.get("name"): [each.tag for each in test] for test in tests} == {
        "loss[detach=False]": [],
        "loss[detach=True]": ["failure"],
        "test_skipped": ["skipped"],
    }
    for text in ("gradient (cut)", "Smallest case: 2 ranks", "--rankcheck-seed=7"):
        assert text in done.stdout


def test_the_plugin_imports_nothing_in_a_suite_without_subjects(program):
    test = "import sys\ndef test(): assert not {'torch', 'rankcheck'} & set(sys.modules)"
    (program.folder / "test_plain.py").write_text(test)
    assert python(program, "-m", "pytest", "-p", "pytest_rankcheck").returncode == 0


def test_another_pytorch_is_a_clear_error(program):
    script = "import torch, rankcheck.__main__ as m; torch.__version__ = '1.9.0+cpu'; m.main()"
    done = python(program, "-c", script, "list")
    assert done.returncode == 4
    assert "PyTorch is 1.9.0+cpu, and this rankcheck was built for PyTorch 2." in done.stderr


def test_a_project_gives_targets_and_defaults_and_flags_win(program):
    table = """[tool.rankcheck]
    targets = ["gather/padded"]
    cases = 7
    world_sizes = [2, 3]
    strict = true
    """
    (program.folder / "pyproject.toml").write_text("\ufeff" + table, newline="\r\n")
    program.folder /= "below"
    program.folder.mkdir()
    result = program("check")["gather/padded"]
    assert (result["cases"], result["coverage"]["world_sizes"]) == (7, [2, 3])
    assert program("check", "clip/local", "--cases", 3)["clip/local"]["cases"] == 3


@pytest.mark.parametrize(
    ("line", "advice"),
    [("caess = 1", "no key caess"), ("cases = 'many'", "--cases"), ("cases =", "pyproject.toml:2")],
)
def test_a_mistake_in_a_project_is_named(program, line, advice):
    (program.folder / "pyproject.toml").write_text(f"[tool.rankcheck]\n{line}\n")
    outcome = program("check")
    assert outcome.status == 4
    assert advice in outcome.text


@pytest.mark.skipif("RANKCHECK_EXAMPLE" not in os.environ, reason="ci/test builds the example")
def test_an_outside_project_works_with_the_installed_package(program):
    example = os.environ["RANKCHECK_EXAMPLE"]
    assert subprocess.run([f"{example}/my_tests"]).returncode == 0
    program.path = f"{example}/installed/bin/rankcheck"
    outcome = program("check", f"{example}/libmy_losses.so", "--cases", 20)
    assert outcome.faults() == {"first_try": "gradient cut", "mended": "pass"}
    assert program.check("subject(inputs=X)(spread)", cases=5).faults() == {"spread": "pass"}
