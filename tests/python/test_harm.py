"""No run overwrites a user's file, or runs code that the user did not ask for."""

import json

import pytest
from runs import exactly, write_files, write_subjects

FORMATS = ["--json", "--junit", "--html", "--stryker"]
QUICK = ["mutate", "gather/padded", "--only", "subject:all_are_alone", "--cases", 10, "--seed", 1]
TELLS = """
    import sys
    open("imported", "w").close()
    print("The import has begun", file=sys.stderr, flush=True)
    subject(inputs=X, name="loss")(spread)
"""
FILE_COMMANDS = pytest.mark.parametrize("command", ["replay", "shrink", "corpus minimize"])


def write_case(program, name, **fields):
    case = {"format": 1, "rows": [1, 1], "dims": {"d": 2}, "dtype": "float64", **fields}
    write_files(program, {name: json.dumps(case)})


@pytest.mark.parametrize("flag", FORMATS)
def test_a_report_flag_typed_as_a_switch_leaves_the_source_as_it_was(program, flag):
    path = program.write(TELLS, "my_loss.py")
    source = path.read_text()
    status, text = exactly(program, "check", "faulty/no_rank_offset", flag, "my_loss.py")
    assert path.read_text() == source
    assert status == 4
    assert "my_loss.py" in text
    assert not list(program.folder.glob(".rankcheck/**/*.json"))  # It has not begun the work.


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        ("--json", '{"format": 1, "rows": [3, 3], "dtype": "float64", "subject": "clip/local"}'),
        ("--json", '{"learning_rate": 0.1}'),
        ("--junit", '<?xml version="1.0"?><project></project>'),
        ("--html", "<!DOCTYPE html><html><title>My page</title></html>"),
        ("--stryker", '{"files": ["a.py"]}'),
    ],
)
def test_another_file_in_the_same_syntax_is_no_report(program, flag, content):
    write_files(program, {"mine": content})
    status, _ = exactly(program, *QUICK, flag, "mine")
    assert (status, (program.folder / "mine").read_text()) == (4, content)


def test_a_report_replaces_an_empty_file_or_its_own_kind_and_no_other(program):
    files = {flag: program.folder / flag.strip("-") for flag in FORMATS}
    flags = [word for pair in files.items() for word in pair]
    for path in files.values():
        path.touch()
    for _ in range(2):
        assert exactly(program, *QUICK, *flags)[0] == 0
    written = {path: path.read_text() for path in files.values()}
    assert all(written.values())
    for flag, other in zip(FORMATS, FORMATS[-1:] + FORMATS[:-1], strict=True):
        assert exactly(program, *QUICK, flag, files[other])[0] == 4
    assert {path: path.read_text() for path in written} == written


@FILE_COMMANDS
def test_a_case_for_a_built_in_imports_nothing(program, command):
    path = program.write(TELLS)
    write_case(program, "theirs/gather/case.json", subject="gather/padded", target=str(path))
    status, _ = exactly(program, *command.split(), "theirs")
    assert not (program.folder / "imported").exists()
    assert status == 0


@FILE_COMMANDS
def test_a_file_is_named_before_it_is_imported(program, command):
    path = program.write(TELLS)
    write_case(program, "corpus/loss/case.json", subject="loss", target=str(path))
    status, text = exactly(program, *command.split(), "corpus")
    before, begun, _ = text.partition("The import has begun")
    assert (status, bool(begun)) == (0, True)
    assert any("Importing" in line and path.name in line for line in before.splitlines())


@FILE_COMMANDS
def test_code_inside_a_corpus_runs_only_if_the_user_names_it(program, command):
    write_subjects(program, "theirs/code/loss.py", TELLS)
    where = {"target": "/elsewhere/loss.py", "target_from_here": "../code/loss.py"}
    write_case(program, "theirs/loss/case.json", subject="loss", **where)
    status, text = exactly(program, *command.split(), "theirs")
    assert not (program.folder / "imported").exists()
    assert status == 4
    assert "--target" in text
    assert exactly(program, *command.split(), "theirs", "--target", "theirs/code/loss.py")[0] == 0
    assert (program.folder / "imported").exists()


def test_code_inside_the_out_folder_is_not_imported(program):
    path = write_subjects(program, "out/loss.py", TELLS)
    write_case(program, "cases/case.json", subject="loss", target=str(path))
    status, text = exactly(program, "replay", "cases/case.json", "--out", "out")
    assert not (program.folder / "imported").exists()
    assert status == 4
    assert "--target" in text
