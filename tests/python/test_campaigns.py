import json
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from processes import is_running, wait_until

CUT = "faulty/spliced_with_local_loss"
SCALED = "faulty/spliced_without_factor"
TWO_FAULTS = """
    @subject(inputs=X, world_sizes=[1, 2, 3], dims={"d": (1, 9)}, dtypes=["float64"])
    def loss(x):
        if os.path.exists("raises") and x.shape[1] > 5 and dist.get_world_size() > 1:
            raise ValueError("too wide")
        if os.path.exists("crashes") and dist.get_world_size() == 3:
            os.abort()
        return spread(x)
"""


def statuses(outcome, name):
    found = {each["cause"]: each["status"] for each in outcome[name]["findings"]}
    assert len(found) == len(outcome[name]["findings"])
    return found | {each["cause"]: "fixed" for each in outcome[name]["fixed"]}


def test_findings_are_new_then_known_accepted_or_fixed(program):
    path = program.write(TWO_FAULTS)
    raises, crashes = program.folder / "raises", program.folder / "crashes"

    def night():
        outcome = program("fuzz", path, "--cases", 150, "--corpus", "corpus")
        return outcome.status, statuses(outcome, "loss"), outcome

    raises.touch()
    assert night()[:2] == (1, {"exception": "new"})
    crashes.touch()
    status, found, outcome = night()
    assert (status, found) == (1, {"exception": "known", "crash": "new"})
    known, new = outcome["loss"]["findings"]
    assert (known["case"]["dims"], new["case"]["rows"]) == ({"d": 6}, [1, 1, 1])
    assert outcome["loss"]["replayed"] > 0
    assert program("corpus", "accept", known["case_file"]).status == 4
    assert program("corpus", "accept", known["case_file"], "--reason", "upstream's").status == 0
    crashes.unlink()
    assert night()[:2] == (0, {"exception": "accepted", "crash": "fixed"})


def test_a_second_fault_does_not_pass_for_the_fix_of_the_first(program):
    path = program.write(
        """
        @subject(inputs=X, world_sizes=[1, 2, 3], dtypes=["float64"])
        def loss(x):
            total = x.sum(0)
            dist.all_reduce(total)
            second = os.path.exists("second") and dist.get_world_size() == 3
            return (total.tanh() + x.square().mean()).sum() * (1.5 if second else 1)
        """
    )

    def night():
        return statuses(program("fuzz", path, "--cases", 30, "--corpus", "corpus"), "loss")

    assert night() == {"cut": "new"}
    files = (program.folder / "corpus/findings").glob("*/*")
    assert program("corpus", "accept", *files, "--reason", "known").status == 0
    (program.folder / "second").touch()
    assert "fixed" not in night().values()
    (program.folder / "second").unlink()
    assert night()["cut"] == "accepted"


@pytest.mark.parametrize("guidance", [[], ["--unguided"]])
def test_a_finding_ends_nothing_and_is_reported_once(program, guidance):
    outcome = program("fuzz", CUT, "gather/padded", "--cases", 300, *guidance)
    assert "no libFuzzer" not in outcome.text
    assert outcome.faults() == {CUT: "gradient cut", "gather/padded": "pass"}
    assert outcome.finding(CUT)["hits"] > 20
    assert outcome.finding(CUT)["case"]["rows"] == [1, 1]
    assert all(each["cases"] >= 300 for each in outcome.report["subjects"])


def test_the_committed_corpus_holds_for_every_built_in(program):
    outcome = program("replay", program.root / "corpus")
    assert outcome.status == 0
    built_ins = program("list").report["subjects"]
    assert set(outcome.faults()) == {each["name"] for each in built_ins if "planted" not in each}


@pytest.mark.nightly
def test_writers_share_a_folder_which_can_be_merged_and_minimised(program):
    command = [program.path, "fuzz", "gather/padded", CUT, "--cases", "100", "--corpus"]
    writers = [
        subprocess.Popen([*command, folder, "--shard", f"{shard}/3"], cwd=program.folder)
        for shard, folder in enumerate(["shared", "shared", "apart"])
    ]
    assert [each.wait() for each in writers] == [1, 1, 1]

    def cases():
        stats = program("corpus", "stats", "shared")
        assert stats.status == 0
        assert {each["cause"] for each in stats.report["findings"]} == {"cut"}
        return stats["gather"]

    before = cases()
    assert program("corpus", "merge", "shared", "apart").report["added"] > 0
    assert program("corpus", "merge", "shared", "apart").report["added"] == 0
    assert cases()["cases"] > before["cases"]
    assert program("corpus", "minimize", "shared").status == 0
    after = cases()
    assert after["cases"] < before["cases"]
    assert (after["dtypes"], after["world_sizes"]) == (before["dtypes"], before["world_sizes"])
    assert program("fuzz", CUT, "--cases", 1, "--corpus", "shared").faults() == {
        CUT: "gradient cut"
    }


def test_shards_of_a_check_add_up_to_the_whole(program):
    arguments = ["check", "clip/local", SCALED, "--cases", 41]
    whole = program(*arguments, "--out", "whole")
    for shard in (1, 2):
        program(*arguments, "--shard", f"{shard}/2", "--out", f"out-{shard}")
        shutil.copy(program.folder / "report.json", program.folder / f"{shard}.json")
    launched = program(*arguments, launcher=[*program.mpirun, "-n", 2])
    for merged in (program("report", "1.json", "2.json"), launched):
        assert (merged.status, merged.faults()) == (1, whole.faults())
        for key in ("dtypes", "world_sizes"):
            assert merged["clip/local"]["coverage"][key] == whole["clip/local"]["coverage"][key]


def test_a_lost_shard_is_no_pass_and_a_repeated_one_counts_once(program):
    program("check", "gather/padded", "--cases", 30, "--shard", "1/3")
    (program.folder / "report.json").rename(program.folder / "1.json")
    merged = program("report", "1.json", "1.json")
    assert (merged.status, merged["gather/padded"]["cases"]) == (5, 10)
    assert "with 2 shards missing" in merged.text


def processes_in(folder):
    def is_there(process):
        try:
            return (process / "cwd").readlink() == folder and is_running(process.name)
        except OSError:
            return False

    return [each.name for each in Path("/proc").glob("[0-9]*") if is_there(each)]


def test_twenty_kills_lose_nothing_and_the_campaign_resumes(program):
    targets = [CUT, "faulty/raises_without_affine", "gather/padded", "faulty/no_rank_offset"]
    moments = random.Random(1)
    reported = set()
    for turn in range(20):
        command = [program.path, "fuzz", *targets[turn % 4 :], "--corpus", "corpus"]
        with subprocess.Popen(
            command, cwd=program.folder, stdout=subprocess.PIPE, text=True
        ) as run:
            said = run.stdout.readline()
            if turn == 0:  # On a slow machine, no other turn may live to report a finding.
                said += next((line for line in run.stdout if "saved as" in line), "")
            time.sleep(moments.uniform(0, 0.8))
            run.kill()
            reported.update(re.findall(r"saved as (\S+)", said + run.stdout.read()))
    wait_until(lambda: not processes_in(program.folder))
    assert reported
    stats = program("corpus", "stats", "corpus")
    assert stats.status == 0
    assert reported <= {each["case_file"] for each in stats.report["findings"]}
    resumed = program("fuzz", *targets, "--cases", 20, "--corpus", "corpus")
    findings = [each for subject in resumed.report["subjects"] for each in subject["findings"]]
    assert reported <= {each["case_file"] for each in findings if each["status"] == "known"}
    assert resumed["gather/padded"]["replayed"] > 0


def test_a_full_disk_is_a_clear_error_and_harms_nothing(program):
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=24k small disk"
    (program.folder / "disk").mkdir()
    if subprocess.run([*namespace, mount], cwd=program.folder).returncode:
        pytest.skip("mounting a small disk needs user namespaces")
    script = f'{mount}; "$@"; status=$?; cp -r disk kept; exit $status'
    outcome = program(
        *["fuzz", CUT, "gather/padded", "--time", "1h", "--corpus", "disk"],
        launcher=[*namespace, script, "-"],
    )
    assert outcome.status == 4
    assert os.strerror(28) in outcome.text
    kept = [each for each in (program.folder / "kept").rglob("*") if each.is_file()]
    assert kept
    assert all(json.loads(each.read_text())["format"] == 1 for each in kept)


def test_a_bad_file_in_a_corpus_is_named_and_the_campaign_goes_on(program):
    folder = program.folder / "corpus/gather"
    shutil.copytree(program.root / "corpus/gather", folder)
    (folder / "cut_short.json").write_text('{"format": 1, "ro')
    outcome = program("fuzz", "gather/padded", "--cases", 10, "--corpus", "corpus")
    assert outcome["gather/padded"]["replayed"] > 0
    assert "cut_short.json" in outcome["gather/padded"]["warnings"][0]


def test_a_fault_with_two_smallest_cases_and_one_repair_is_one_finding(program):
    path = program.write(
        """
        @subject(inputs=X, world_sizes=[3, 4], dims={"d": (5, 6)}, dtypes=["float64"])
        def centred(x):
            mean, ranks = x.mean(0), dist.get_world_size()
            if ranks + x.shape[1] == 9:
                mean = mean * 1
            else:
                mean = dist.nn.all_reduce(mean) / ranks
            return (x - mean).square().mean()
        """
    )
    outcome = program("fuzz", path, "--cases", 40, "--places", "--corpus", "corpus")
    assert outcome.finding("centred")["hits"] > 5
