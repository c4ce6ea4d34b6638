"""Whatever a target does while it is imported, each subject is checked as it was written."""

import os

import pytest
from runs import read_json, verdicts, write_files, write_subjects

RIGHT = "def loss_of(x, spread): return spread(x)\n"
WRONG = "import torch\ndef loss_of(x, spread): return x.logsumexp(0).sum()\n"
EAGER = """
    {0}
    subject(inputs=X, name="loss")(lambda x: helper.loss_of(x, spread))
"""
LAZY = """
    @subject(inputs=X)
    def loss(x):
        {0}
        return helper.loss_of(x, spread)
"""
BESIDE = "os.path.dirname(__file__)"


def check_both(program, first, second):
    """The first is right and the second is wrong, in whichever order they are given."""
    for step in (1, -1):
        outcome = program("check", *[first, second][::step], "--cases", 10, "--world-sizes", 2)
        assert (outcome.status, verdicts(outcome)) == (1, ["pass", "fail"][::step])


def test_files_in_packages_of_one_name_are_both_checked(program):
    write_files(program, {"p/tests/__init__.py": "", "q/tests/__init__.py": ""})
    check_both(
        program,
        write_subjects(program, "p/tests/test_loss.py", "subject('gather')(gather)"),
        write_subjects(program, "q/tests/test_loss.py", "subject('gather')(lambda x: x)"),
    )


@pytest.mark.parametrize(
    "sources", [(EAGER, EAGER), (LAZY, LAZY), (LAZY, EAGER)], ids=["at import", "lazily", "mixed"]
)
@pytest.mark.parametrize(
    ("helper", "statement"),
    [("helper.py", "import helper"), ("tools/helper.py", "from tools import helper")],
)
def test_each_target_gets_its_own_sibling(program, sources, helper, statement):
    write_files(program, {f"p/{helper}": RIGHT, f"q/{helper}": WRONG})
    check_both(
        program,
        write_subjects(program, "p/first.py", sources[0].format(statement)),
        write_subjects(program, "q/second.py", sources[1].format(statement)),
    )


@pytest.mark.parametrize("addition", ["insert(0, {})", "append({})"])
def test_each_target_gets_the_module_of_the_folder_that_it_adds_to_the_path(program, addition):
    write_files(program, {"p/helper.py": RIGHT, "q/helper.py": WRONG})

    def target(folder):
        statement = "import sys; sys.path." + addition.format(f"{BESIDE} + '/../{folder}'")
        source = EAGER.format(f"{statement}; import helper")
        return write_subjects(program, f"tests/test_{folder}.py", source)

    check_both(program, target("p"), target("q"))


def test_a_module_that_targets_share_gets_each_ones_sibling(program):
    write_files(
        program, {"p/loss.py": RIGHT, "q/loss.py": WRONG, "helper.py": "from loss import *"}
    )
    source = EAGER.format("import helper")
    check_both(program, *(write_subjects(program, f"{each}/test.py", source) for each in "pq"))


def test_real_ranks_keep_the_targets_apart_too(program):
    write_files(program, {"p/helper.py": RIGHT, "q/helper.py": WRONG})
    paths = [write_subjects(program, f"{e}/test.py", LAZY.format("import helper")) for e in "pq"]
    outcome = program("check", *paths, "--cases", 5, "--world-sizes", 2, "--backend", "gloo")
    assert verdicts(outcome) == ["pass", "fail"]


def test_targets_with_no_name_in_common_import_a_library_once(program):
    write_files(program, {"library.py": "open('imports', 'a').write('x')"})
    source = "import library\nsubject(inputs=X)(spread)"
    paths = [write_subjects(program, name, source) for name in ("p/first.py", "q/second.py")]
    assert program("check", *paths, "--cases", 5).status == 0
    assert (program.folder / "imports").read_text() == "x"


@pytest.mark.parametrize(
    "ending",
    [
        "os._exit(0)",
        "import posix; posix._exit(0)",
        "try: os._exit(0)\nexcept BaseException: pass",
        "import threading; t = threading.Thread(target=os._exit, args=[0]); t.start(); t.join()",
        "os.execlp('true', 'true')",
        "import ctypes; ctypes.CDLL(None).exit(0)",
        "import pytest; pytest.skip('not today', allow_module_level=True)",
    ],
    ids=["os._exit", "posix._exit", "caught", "in a thread", "exec", "C's exit", "pytest.skip"],
)
def test_ending_the_process_at_import_is_misuse(program, ending):
    outcome = program.check(f"subject(inputs=X)(spread)\n{ending}\n")
    assert outcome.status == 4
    assert "subjects.py" in outcome.text


def test_an_exit_handler_does_not_replace_the_status(program):
    source = "import atexit\natexit.register(lambda: os._exit(0))\nsubject('gather')(lambda x: x)"
    assert program.check(source).status == 1


def test_children_of_the_import_leave_as_they_ask(program):
    outcome = program.check(
        """
        import sys
        for leave in (os._exit, sys.exit, lambda n: os.execlp("sh", "sh", "-c", f"exit {n}")):
            child = os.fork()
            if child == 0:
                leave(7)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        subject(inputs=X)(spread)
        """,
        cases=5,
    )
    assert (outcome.status, outcome.faults()) == (0, {"spread": "pass"})


def test_changing_the_folder_at_import_moves_only_that_subject(program):
    write_files(program, {"data/weights": ""})
    moves = program.write(
        """
        os.chdir("data")

        @subject("gather")
        def moved(x):
            open("weights").close()
            return gather(x.detach()) + 0 * gather(x)
        """,
        "moves.py",
    )
    program.write("subject('gather')(lambda x: open('stays.py').close() or gather(x))", "stays.py")
    outcome = program("check", moves.name, "stays.py", "--cases", 10, "--junit", "junit.xml")
    assert (outcome.status, verdicts(outcome)) == (1, ["fail", "pass"])
    finding = outcome.finding("moved")
    assert finding["property"] == "gradient"
    assert read_json(program, finding["case_file"])["subject"] == "moved"
    assert (program.folder / "junit.xml").exists()
    assert os.listdir(program.folder / "data") == ["weights"]
