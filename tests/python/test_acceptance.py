"""An acceptance covers one fault, and the search goes on behind it."""

import pytest
from runs import write_subjects

NARROW = 'world_sizes=[1, 2, 3], dims={"d": (1, 9)}, dtypes=["float64"]'
OTHER_LINE = f"""
    @subject(inputs=X, {NARROW})
    def loss(x):
        if dist.get_world_size() == 2 and x.shape[1] > 5:
            raise ValueError("not supported")
        if os.path.exists("second") and dist.get_world_size() == 3:
            raise ValueError("not supported")
        return spread(x)
"""
OTHER_MESSAGE = f"""
    @subject(inputs=X, {NARROW})
    def loss(x):
        problem = "too wide" if dist.get_world_size() == 2 and x.shape[1] > 5 else None
        if os.path.exists("second") and dist.get_world_size() == 3:
            problem = "an odd number of ranks"
        if problem:
            raise ValueError(problem)
        return spread(x)
"""
GRADIENT_BEHIND_VALUE = f"""
    @subject(inputs=X, {NARROW})
    def loss(x):
        if dist.get_world_size() == 1:
            return spread(x)
        if os.path.exists("second"):
            x = 3 * x - 2 * x.detach()
        return spread(x) + 1
"""
OTHER_INPUT = f"""
    @subject(inputs={{"a": rows("d"), "b": rows("d")}}, {NARROW})
    def loss(a, b):
        if dist.get_world_size() > 1:
            a = 2 * a - a.detach()
            if os.path.exists("second"):
                b = 3 * b - 2 * b.detach()
        return spread(a) + spread(b)
"""


def night(program, *targets):
    outcome = program("fuzz", *targets, "--cases", 60, "--corpus", "corpus", "--jobs", 1)
    subjects = outcome.report["subjects"]
    return outcome.status, [finding for each in subjects for finding in each["findings"]]


def accept_what_is_found(program, target):
    status, (finding,) = night(program, target)
    assert status == 1
    assert program("corpus", "accept", finding["case_file"], "--reason", "known").status == 0
    status, (finding,) = night(program, target)
    assert (status, finding["status"]) == (0, "accepted")


@pytest.mark.parametrize(
    ("source", "second"),
    [
        pytest.param(OTHER_LINE, {"completes"}, id="an exception at another line"),
        pytest.param(OTHER_MESSAGE, {"completes"}, id="an exception with another message"),
        pytest.param(
            GRADIENT_BEHIND_VALUE, {"gradient", "descent"}, id="a gradient behind a value"
        ),
        pytest.param(OTHER_INPUT, {"gradient"}, id="the gradient of another input"),
    ],
)
def test_a_second_fault_behind_an_accepted_one_is_new(program, source, second):
    path = program.write(source)
    accept_what_is_found(program, path)
    (program.folder / "second").touch()
    status, findings = night(program, path)
    assert status == 1
    assert second & {each["property"] for each in findings if each["status"] == "new"}
    assert "accepted" in {each["status"] for each in findings}


def test_an_acceptance_does_not_cover_the_same_name_in_another_file(program):
    first, second = (write_subjects(program, f"{each}/test_loss.py", OTHER_INPUT) for each in "pq")
    accept_what_is_found(program, first)
    status, findings = night(program, second)
    assert (status, [each["status"] for each in findings]) == (1, ["new"])
    status, findings = night(program, first)
    assert (status, [each["status"] for each in findings]) == (0, ["accepted"])
