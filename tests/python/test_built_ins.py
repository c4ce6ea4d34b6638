import subprocess
import sys

from runs import caught_and_shrunk


def test_every_correct_built_in_passes_without_a_warning(program):
    outcome = program("check", "--strict", "--cases", 100)
    assert (outcome.status, list(outcome.faults().values())) == (0, ["pass"] * 26)
    families = {name.split("/")[0] for name in outcome.faults()}
    of_rows = {"gather", "clip", "siglip", "simclr", "infonce", "gradcache", "syncbn", "token_loss"}
    of_layers = {"mlp", "sequence_mlp", "attention", "zigzag_attention", "experts"}
    assert families == of_rows | of_layers | {"vocabulary_loss", "gradient_norm"}
    for each in outcome.report["subjects"]:
        allowed = (
            set() if each["name"].split("/")[0] in of_rows else {"uneven shards", "empty ranks"}
        )
        assert set(each["coverage"]["not_tried"]) <= allowed


def test_every_planted_fault_is_caught_with_its_cause_and_smallest_case(program):
    script = program.root / "bench/planted_faults.py"
    done = subprocess.run(
        [sys.executable, script, "--seeds", "1"], stdout=subprocess.PIPE, text=True
    )
    assert (done.returncode, caught_and_shrunk(done.stdout)) == (0, [True] * 102)


def test_the_built_ins_pass_under_autocast(program):
    outcome = program("check", "--autocast", "bf16", "--cases", 40)
    assert (outcome.status, list(outcome.faults().values())) == (0, ["pass"] * 26)


def test_probing_reports_what_is_not_claimed_without_failing(program):
    outcome = program.check(
        """
        @subject(inputs=X)
        def equal_shards_only(x):
            return spread(x)

        @subject(inputs=X)
        def any_shards(x):
            return dist.nn.all_reduce(x.tanh().sum(0)).square().sum()
        """,
        "--probe",
    )
    assert outcome.status == 0
    for name, holds in [("equal_shards_only", False), ("any_shards", True)]:
        assert {each["claim"]: each["holds"] for each in outcome[name]["probes"]} == {
            "uneven": holds,
            "empty": holds,
        }
        assert "uneven shards" in outcome[name]["coverage"]["not_tried"]
