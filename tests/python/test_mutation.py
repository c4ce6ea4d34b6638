import json
from pathlib import Path

GATHER = "gather/all_reduce"


def ids(mutants):
    return {each["id"] for each in mutants}


def test_a_built_in_has_no_survivor_and_its_ids_are_stable(program):
    outcome = program("mutate", GATHER, "--jobs", 2)
    assert outcome.status == 0
    killed = outcome.mutants(GATHER, "killed")
    assert {"drop_call", "own_only", "rotate_ranks", "zero_offset", "all_are_alone"} <= {
        each["operator"] for each in killed
    }
    assert any("all_reduce #1 in backward" in each["location"] for each in killed)
    assert any("uneven shards" in each["needs"] for each in killed)
    assert not all(each["killed_by_fixed_test"] for each in killed)
    again = program("mutate", GATHER, "--jobs", 1, "--only", "*all_reduce#*", seed=2)
    assert ids(again[GATHER]["mutants"]) == {each for each in ids(killed) if "all_reduce#" in each}
    assert program("replay", *outcome[GATHER]["killers"]).faults() == {GATHER: "pass"}
    assert any("gather.cpp" in each["place"]["file"] for each in killed if each["place"])


def test_weak_checking_leaves_survivors_and_says_what_kills_them(program):
    only = ["--only", "*all_reduce#*", "--cases", 50]
    for weak, advice in [
        (["--world-sizes", 1], "killed with --world-sizes"),
        (["--properties", "value"], "killed with --properties gradient"),
    ]:
        outcome = program("mutate", GATHER, *only, *weak)
        assert outcome.status == 1
        survivors = outcome.mutants(GATHER, "survived")
        assert survivors
        for each in survivors:
            assert each["advice"].startswith(advice)
        flags = survivors[0]["advice"].removeprefix("killed with ").split()
        again = program("mutate", GATHER, "--only", survivors[0]["id"], *flags)
        assert ids(again.mutants(GATHER, "killed")) == {survivors[0]["id"]}
    lenient = program("mutate", GATHER, *only, "--world-sizes", 1, "--min-score", 0)
    assert (lenient.status, lenient.faults()) == (0, {GATHER: "pass"})
    assert lenient.mutants(GATHER, "survived")


def test_mutants_that_were_not_tried_do_not_pass_the_gate(program):
    outcome = program("mutate", "siglip/reduce", "--cases", 5, "--time", "1s", "--min-score", "95%")
    assert outcome.status == 5
    assert outcome["siglip/reduce"]["untried_mutants"] > 0
    assert "No mutant's id matches" in program("mutate", GATHER, "--only", "nothing").text


def test_a_subject_that_fails_is_not_mutated(program):
    name = "faulty/spliced_without_factor"
    outcome = program("mutate", name, "--cases", 20)
    assert (outcome.status, outcome.faults()) == (1, {name: "gradient scaled"})
    assert "mutants" not in outcome[name]


def test_only_a_change_that_no_case_can_show_is_equivalent(program):
    path = program.write(
        """
        @subject(inputs=X, world_sizes=[1, 2], dims={"d": [2]}, skip=["determinism"])
        def even(x):
            squared = (x * 3).square()
            return squared.mean()
        """
    )
    outcome = program("mutate", path, "--only", "*:negate", "--cases", 20)
    statuses = {each["id"].split(":")[2]: each["status"] for each in outcome["even"]["mutants"]}
    assert statuses == {"mul#1": "equivalent", "square#1": "killed", "mean#1": "killed"}
    assert outcome.mutants("even", "equivalent")[0]["cases"] == 20 + 250


def test_mutants_of_a_library_lie_on_its_own_lines(program):
    target = f"{program.root}/examples/open_clip_losses.py::local_loss_and_gather_with_grad"
    flags = ["--only", "*:d[er]*", "--world-sizes", "1-2", "--cases", 30]
    outcome = program("mutate", target, *flags, "--stryker", "stryker.json")
    assert outcome.status == 0
    files = json.loads((program.folder / "stryker.json").read_text())["files"]
    (library,) = (files[name] for name in files if Path(name).match("open_clip/loss.py"))
    assert {each["mutatorName"] for each in library["mutants"]} == {"detach", "drop_call"}
    lines = library["source"].splitlines()
    dropped = [each for each in library["mutants"] if each["mutatorName"] == "drop_call"]
    assert len(dropped) == 4  # Images and texts, forward and backward.
    for each in dropped:
        assert each["status"] == "Killed"
        assert "all_gather" in lines[each["location"]["start"]["line"] - 1]


def test_a_change_that_no_reference_shows_is_not_equivalent(program):
    path = program.write(
        """
        @subject(inputs=X, world_sizes=[2], dims={"d": [2]}, reference=False)
        def unheld(x):
            return {"loss": x.square().mean(), "size": x.detach().abs().sum()}
        """
    )
    outcome = program("mutate", path, "--only", "*:sum#1:negate", "--cases", 20)
    (mutant,) = outcome.mutants("unheld", "survived")
    assert "size, which no reference is there to show" in mutant["advice"]
