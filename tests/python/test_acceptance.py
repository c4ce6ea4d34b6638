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


OTHER_DEADLOCK = f"""
    @subject(inputs=X, {NARROW})
    def loss(x):
        result = spread(x)
        if dist.get_rank() == 0 and dist.get_world_size() == 2 and x.shape[1] > 5:
            dist.barrier()
        if os.path.exists("second") and dist.get_rank() == 2:
            dist.barrier()
        return result
"""
# Each has one fault, which shows in several ways.
WRONG_FORMULA_IN_FLOAT32 = """
    @subject(inputs=X, world_sizes=[1, 2, 3], dims={"d": (1, 9)}, dtypes=["float32"])
    def loss(x):
        return spread(x) + x.square().mean(0).sum() * dist.get_world_size()
"""
LOCAL_CENTRE = f"""
    @subject(inputs=X, {NARROW})
    class loss(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.register_buffer("centre", torch.zeros(d))

        def forward(self, x):
            result = spread((x - self.centre).square())
            self.centre = 0.5 * self.centre + 0.5 * x.detach().mean(0)
            return result
"""
MASKED = f"""
    @subject(inputs=X, {NARROW})
    def loss(x):
        if dist.get_world_size() == 1:
            return spread(x)
        return spread(2 * x - x.detach()) + os.path.exists("second")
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
        pytest.param(OTHER_DEADLOCK, {"collectives"}, id="a deadlock at another line"),
        pytest.param(
            OTHER_INPUT, {"gradient"}, id="the gradient of another input", marks=pytest.mark.nightly
        ),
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


@pytest.mark.parametrize("source", [WRONG_FORMULA_IN_FLOAT32, LOCAL_CENTRE], ids=["value", "state"])
def test_what_follows_from_an_accepted_fault_is_not_new(program, source):
    accept_what_is_found(program, program.write(source))


def test_an_acceptance_outlasts_a_second_fault_that_masks_it(program):
    path = program.write(MASKED)
    accept_what_is_found(program, path)
    (program.folder / "second").touch()
    assert night(program, path)[0] == 1
    (program.folder / "second").unlink()
    status, findings = night(program, path)
    assert (status, [each["status"] for each in findings]) == (0, ["accepted"])


@pytest.mark.nightly
def test_an_acceptance_does_not_cover_the_same_name_in_another_file(program):
    first, second = (write_subjects(program, f"{each}/test_loss.py", OTHER_INPUT) for each in "pq")
    accept_what_is_found(program, first)
    status, findings = night(program, second)
    assert (status, [each["status"] for each in findings]) == (1, ["new"])
    status, findings = night(program, first)
    assert (status, [each["status"] for each in findings]) == (0, ["accepted"])
