"""breakpoint() and --pdb."""

import subprocess

import pytest

SOURCE = """
@subject(inputs=X)
def stops(x):
    marker = 100 + dist.get_rank()
    breakpoint()
    return x.sum()
@subject(inputs=X)
def wrong(x):
    return x.sum()  # starts here
@subject(inputs=X)
def raises(x):
    marker = 200 + dist.get_rank()
    assert dist.get_rank() != 1
    return x.mean()
@subject(inputs=X)
def deadlocks(x):
    marker = 300 + dist.get_rank()
    if dist.get_rank() == 1:
        dist.barrier()  # stuck here
    return x.mean()
"""


def replay(program, name, commands, *flags):
    outcome = program("check", f"{program.write(SOURCE)}::{name}")
    command = [program.path, "replay", outcome.finding(name)["case_file"], *flags]
    done = subprocess.run(
        command, cwd=program.folder, input=commands, text=True, capture_output=True
    )
    print(done.stdout, done.stderr)
    return outcome, done


def test_a_breakpoint_is_passed_over_in_a_check_and_stops_each_rank_in_a_replay(program):
    outcome, done = replay(program, "stops", "p marker\nc\np marker\nc\n")
    assert outcome.faults() == {"stops": "value local-only"}
    assert any("breakpoint" in note for note in outcome["stops"]["notes"])
    assert done.returncode == 1
    assert "(Pdb, rank 0) 100" in done.stdout
    assert "(Pdb, rank 1) 101" in done.stdout


@pytest.mark.parametrize(
    ("name", "flags", "command", "shown"),
    [
        ("wrong", ["--rank", "1"], "p 7000 + dist.get_rank()", ["starts here", "7001"]),
        ("raises", [], "p marker", ["AssertionError", "(Pdb, rank 1) 201"]),
        ("deadlocks", [], "p marker", ["stuck here", "(Pdb, rank 1) 301"]),
    ],
)
def test_pdb_stops_where_the_case_goes_wrong(program, name, flags, command, shown):
    _, done = replay(program, name, f"{command}\nq\n", "--pdb", *flags)
    assert done.returncode == 1
    assert [each in done.stdout for each in shown] == [True, True]


def test_pdb_needs_python_and_a_rank_that_is_there(program):
    planted = program.root / "tests/cases/format-1/labels_not_gathered.json"
    assert "--pdb is for Python" in program("replay", planted, "--pdb").text
    outcome = program("replay", planted, "--rank", 9)
    assert (outcome.status, "write 0 to 1" in outcome.text) == (4, True)
