"""Under pytest, every subject of a test file is a test."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import warm_start
from runs import write_files

FLAGS = ["--rankcheck-seed=1", "--rankcheck-cases=10", "--junit-xml=out.xml"]


def _become_pytest(folder, arguments):
    os.chdir(folder)
    sys.exit(int(pytest.main(["-p", "pytest_rankcheck", *arguments])))


def run_pytest(program, *arguments):
    process = warm_start.SERVER.Process(target=_become_pytest, args=(program.folder, arguments))
    process.start()
    process.join()
    return process.exitcode


def results(program):
    tests = ElementTree.parse(program.folder / "out.xml").iter("testcase")
    return sorted((test.get("name"), *(each.tag for each in test)) for test in tests)


def test_subjects_of_a_loop_or_a_plain_call_are_all_collected(program):
    program.write(
        """
        for name, function in {"wrong": lambda x: x, "right": gather}.items():
            @subject("gather", name=name)
            def looped(x, function=function):
                return function(x)

        for function in (lambda x: x, lambda x: gather(x)):
            subject("gather", name="twin")(function)

        subject("gather", name="unbound")(lambda x: gather(x))

        class TestGroup:
            @subject("gather")
            def member(x):
                return gather(x)
        """,
        "test_losses.py",
    )
    assert run_pytest(program, *FLAGS) == 1
    names = [name.partition("#")[0] for name, *_ in results(program)]
    assert names == ["member", "right", "twin", "twin", "unbound", "wrong"]
    assert sum("failure" in each for each in results(program)) == 2
    assert run_pytest(program, "test_losses.py::unbound", *FLAGS) == 0
    assert results(program) == [("unbound",)]


def test_a_bad_declaration_is_one_failing_test(program):
    program.write(
        """
        import pytest

        subject(inputs={"x": rows(0)}, name="bad")(lambda x: spread(x))
        subject(inputs=X)(spread)

        def test_inside_a_test_it_raises():
            with pytest.raises(rankcheck.UsageError):
                rows(0)
        """,
        "test_losses.py",
    )
    assert run_pytest(program, *FLAGS) == 1
    assert results(program) == [("bad", "failure"), ("spread",), ("test_inside_a_test_it_raises",)]
    assert "rows() is given 0" in (program.folder / "out.xml").read_text()


def test_a_count_of_no_cases_is_a_usage_error(program):
    program.write("subject(inputs=X)(spread)", "test_losses.py")
    assert run_pytest(program, "--rankcheck-cases", "0") == pytest.ExitCode.USAGE_ERROR


def test_changing_the_folder_at_import_does_not_move_the_saved_case(program):
    write_files(program, {"data/weights": ""})
    program.write(
        """
        os.chdir("data")

        @subject("gather")
        def moved(x):
            open("weights").close()
            return gather(x.detach()) + 0 * gather(x)
        """,
        "test_losses.py",
    )
    assert run_pytest(program, *FLAGS) == 1
    assert len(list(program.folder.glob(".rankcheck/moved/*.json"))) == 1
    assert "gradient" in (program.folder / "out.xml").read_text()


def test_a_checkout_runs_pytest_with_no_path_and_no_flag(program):
    program.write("subject(inputs=X)(spread)", "test_losses.py")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([program.path, "pytest", *FLAGS], cwd=program.folder, env=environment)
    assert done.returncode == 0
    assert results(program) == [("spread",)]
