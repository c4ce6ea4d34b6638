"""Failures that are first seen on a case as large as a real training run's."""

import pytest

LARGE = ["--world-sizes=4", "--rows=64", "--dims=d=1100", "--dtypes=float64"]


def test_a_large_failure_is_explained_on_a_small_case(program):
    outcome = program("check", "faulty/spliced_without_factor", *LARGE, "--places")
    finding = outcome.finding("faulty/spliced_without_factor")
    assert (finding["cause"], finding["factor"]) == ("scaled", "1/W")
    assert (finding["case"]["rows"], finding["case"]["dims"]["d"]) == ([1, 1], 2)
    assert "(from 4 ranks, 256 rows, d=1100)" in " ".join(outcome.text.split())
    assert finding["repair"]
    assert outcome["faulty/spliced_without_factor"]["cases"] == 1


def test_a_fault_that_needs_a_large_dim_keeps_only_that(program):
    outcome = program.check(
        """
        @subject(inputs=X)
        def tail_dropped(x):
            return spread(x[:, :1024] if dist.get_world_size() > 1 else x)
        """,
        *LARGE,
    )
    case = outcome.finding("tail_dropped")["case"]
    assert (case["rows"], case["dims"]) == ([1, 1], {"d": 1025})


def test_a_correct_subject_passes_at_a_real_size(program):
    assert program("check", "clip/local", *LARGE, "--cases=2").faults() == {"clip/local": "pass"}


def test_a_large_models_parameters_are_still_judged_and_the_pass_says_when(program):
    outcome = program.check(
        """
        NET = {"net": rankcheck.module(lambda d: nn.Linear(d, 700_001, bias=False)), **X}
        @subject(inputs=NET, steps=2, variants={"nudge": [0, 1e-3]})
        def wide(net, x, nudge):
            if not hasattr(net, "was_called"):
                net.was_called = True
                next(net.parameters()).data[-1, -1] += nudge * dist.get_rank()
            return net(x)[:, :8].square().mean()
        """,
        *("--world-sizes=2", "--rows=1", "--dims=d=3", "--dtypes=float64", "--no-explain"),
        cases=1,
    )
    assert outcome.faults() == {"wide[nudge=0]": "pass", "wide[nudge=0.001]": "state unknown"}
    assert "its parameters after the last" in " ".join(outcome["wide[nudge=0]"]["notes"])


def test_a_failure_that_was_not_explained_can_be_shrunk_later(program):
    name = "faulty/spliced_without_factor"
    outcome = program("check", name, "--world-sizes=2-4", "--rows=3-4", "--no-explain")
    assert "Smallest" not in outcome.text
    found = outcome.finding(name)
    assert found["cause"] == "unknown"
    assert min(found["case"]["rows"]) >= 3
    (path,) = (program.folder / ".rankcheck").rglob("*.json")
    shrunk = program("shrink", path).finding(name)
    assert (shrunk["cause"], shrunk["case"]["rows"]) == ("scaled", [1, 1])


@pytest.mark.nightly
def test_a_large_models_failure_is_announced_and_then_explained(program):
    outcome = program.check(
        """
        NET = {"net": rankcheck.module(lambda: nn.Embedding(2_000_001, 1))}
        @subject(inputs={**NET, "y": rankcheck.labels(5)}, steps=2, strided=False)
        def summed(net, y):
            return net(y).square().sum()
        """,
        *("--world-sizes=2", "--rows=2", "--dtypes=float64"),
        cases=1,
    )
    assert "summed: a large case differs" in outcome.text
    finding = outcome.finding("summed")
    assert (finding["cause"], finding["case"]["rows"]) == ("local-only", [1, 1])


def test_a_slow_explanation_is_dropped_when_the_time_is_up(program):
    outcome = program.check(
        """
        import time
        @subject(inputs=X)
        def slow(x):
            if dist.get_rank() == 1 and len(x) != 9:  # Only the experiments have other rows.
                time.sleep(25)
            return x.square().sum()
        """,
        *("--world-sizes=2", "--rows=9", "--dtypes=float64", "--time=1s"),
    )
    finding = outcome.finding("slow")
    assert finding["cause"] == "unknown"
    assert "The time ran out before it was explained" in " ".join(finding["message"].split())
