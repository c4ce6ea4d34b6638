"""What was asked for and not checked is no pass."""

from runs import verdicts

SLOW_AT_FIRST = """
    import time

    @subject(inputs=X)
    def slow(x):
        if not os.path.exists("slept") and dist.get_world_size() >= {ranks}:
            open("slept", "w").close()
            time.sleep(1.2)
        return spread(x)
"""


def test_a_subject_that_the_time_never_reached_exits_5(program):
    source = SLOW_AT_FIRST.format(ranks=2) + "    subject(inputs=X)(spread)\n"
    outcome = program("check", program.write(source), "--time", "1s", "--world-sizes", 2, "-j", 1)
    assert (outcome["spread"]["cases"], outcome["spread"]["verdict"]) == (0, "inconclusive")
    assert outcome["slow"]["cases"] > 0
    assert outcome.status == 5


def test_a_subject_that_the_time_left_on_one_rank_exits_5(program):
    path = program.write(SLOW_AT_FIRST.format(ranks=1))
    flags = ["--time", "1s", "--world-sizes", "1-2", "--dtypes", "float64", "-j", 1]
    outcome = program("check", path, *flags, seed=1)  # Its first cases have one rank.
    assert outcome["slow"]["coverage"]["world_sizes"] == [1]
    assert (outcome.status, verdicts(outcome)) == (5, ["inconclusive"])
    assert program("check", path, "--cases", 5, "--world-sizes", 1).status == 0


def test_a_target_with_no_subject_is_misuse_beside_the_others_results(program):
    empty = program.write("", "forgotten.py")
    outcome = program("check", empty, program.write("subject(inputs=X)(spread)"), "--cases", 10)
    assert outcome["spread"]["verdict"] == "pass"
    assert outcome.status == 4
    assert "forgotten.py" in outcome.text
    assert program("check", empty).status == 5


def test_a_mutant_that_only_skip_hides_survives(program):
    path = program.write(
        """
        @subject(inputs=X, world_sizes=[1, 2], dims={"d": [2]}, skip=["x", "descent"])
        def loss(x):
            return x.square().mean()
        """
    )
    outcome = program("mutate", path, "--only", "*square*:gradient_times_1.001", "--cases", 20)
    assert [each["status"] for each in outcome["loss"]["mutants"]] == ["survived"]
    assert outcome.status == 1


def test_a_pass_that_fell_short_of_the_declared_steps_says_so(program):
    source = """
        @subject(inputs=X, steps=40)
        class Long(nn.Module):
            def forward(self, x):
                return x.square().mean()
    """
    for cases, falls_short in [(1, True), (16, False)]:
        coverage = program.check(source, "--world-sizes=2", cases=cases)["Long"]["coverage"]
        assert ("runs of 40 steps" in coverage["not_tried"]) == falls_short
