"""Failures that are first seen on a case as large as a real training run's."""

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
