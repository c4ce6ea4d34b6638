"""Work that is split, or that only seems to be, ends as it would in one run."""

import os
import subprocess

import pytest
from runs import exactly, read_json, verdicts, write_files

FAULTY = "faulty/no_rank_offset"
CORRECT = "gather/padded"
LAUNCHERS = {
    "torchrun": ("RANK", "WORLD_SIZE"),
    "Slurm": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    "Open MPI": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
}


def check_with_stale_variables(program, launcher, rank, target):
    environment = os.environ | dict(zip(LAUNCHERS[launcher], (str(rank), "2"), strict=True))
    command = [program.path, "check", target, "--cases", "20", "--seed", "1", "--json", "run.json"]
    return subprocess.run(command, cwd=program.folder, env=environment, timeout=60).returncode


def shard(program, index, *arguments, seed=1):
    name = f"shard-{index}.json"
    flags = ["--shard", f"{index}/2", "--seed", seed, "--json", name, "--out", f"out-{index}"]
    exactly(program, "check", "--cases", 20, *arguments, *flags)
    assert (program.folder / name).exists()
    return name


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_stale_variables_of_a_launcher_do_not_hide_a_finding(program, launcher):
    assert check_with_stale_variables(program, launcher, 1, FAULTY) == 1
    assert [each["verdict"] for each in read_json(program, "run.json")["subjects"]] == ["fail"]


def test_a_first_rank_without_peers_does_all_the_work_and_merges_no_stale_shard(program):
    stale = (program.folder / shard(program, 2, FAULTY)).read_text()
    write_files(program, {".rankcheck/shards/1-of-2.report": stale})
    status = check_with_stale_variables(program, "torchrun", 0, CORRECT)
    subjects = read_json(program, "run.json")["subjects"]
    assert [(each["name"], each["cases"]) for each in subjects] == [(CORRECT, 20)]
    assert status == 0


def test_under_a_launcher_no_process_with_a_finding_exits_0(program):
    noting = ["sh", "-c", '"$@"; echo $? > status-$OMPI_COMM_WORLD_RANK', "-"]
    outcome = program("check", FAULTY, "--cases", 40, launcher=[*program.mpirun, "-n", 2, *noting])
    assert verdicts(outcome) == ["fail"]
    assert [int((program.folder / f"status-{rank}").read_text()) for rank in (0, 1)] == [1, 1]


def test_a_shard_that_judged_nothing_keeps_the_merge_from_passing(program):
    names = shard(program, 1, CORRECT), shard(program, 2, CORRECT, "--time", "0.001ms")
    assert [read_json(program, each)["subjects"][0]["cases"] for each in names] == [10, 0]
    for order in (names, names[::-1]):
        merged = program("report", *order)
        assert merged.status == 5


@pytest.mark.parametrize(
    ("flags", "seed"),
    [([], 2), (["--dtypes", "float64"], 1), (["--properties", "value"], 1), (["--cases", 8], 1)],
    ids=["seed", "dtypes", "properties", "cases"],
)
def test_shards_of_different_runs_are_no_whole(program, flags, seed):
    first = shard(program, 1, CORRECT)
    assert program("report", first, shard(program, 2, CORRECT)).status == 0
    assert program("report", first, shard(program, 2, CORRECT, *flags, seed=seed)).status == 5


def test_a_report_remembers_that_its_run_refused_files(program):
    write_files(program, {"cut_short.json": '{"format": 1, "ro'})
    cases = program.root / "corpus/gather"
    arguments = ["replay", cases, "cut_short.json", "--target", CORRECT, "--json", "run.json"]
    assert exactly(program, *arguments)[0] == 4
    assert program("report", "run.json").status == 4


def test_a_merge_has_the_verdicts_and_status_of_one_run(program):
    path = program.write(
        """
        subject(inputs=X, name="reached")(spread)
        subject(inputs=X, name="out_of_range", world_sizes=[8])(spread)
        """
    )
    arguments = [path, "--world-sizes", "1-3"]
    whole = program("check", "--cases", 20, *arguments)
    merged = program("report", *(shard(program, index, *arguments) for index in (1, 2)))
    assert merged.faults() == whole.faults() == {"reached": "pass", "out_of_range": "inconclusive"}
    assert merged.status == whole.status == 5
