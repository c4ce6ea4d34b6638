"""Gradient that stops, or is altered, on purpose or not."""

import sys

SMALL = ("--world-sizes", "1-3", "--dtypes", "fp64,fp32", "--dims", "d=3")
HELPERS = """
W = dist.get_world_size
def plain_gather(x):
    parts = [torch.empty_like(x, memory_format=torch.contiguous_format) for _ in range(W())]
    dist.all_gather(parts, x.detach().contiguous())
    return torch.cat(parts)
def rule(forward, factor):
    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return forward(x)
        @staticmethod
        def backward(ctx, grad):
            return grad * factor
    return Rule.apply
def declare(stops=(), **subjects):
    for name, function in subjects.items():
        subject(inputs=X, name=name, stops=stops)(function)
"""


def test_a_written_out_stop_passes_and_is_listed(program):
    outcome = program.check(
        HELPERS
        + """
def under_no_grad(x):
    with torch.no_grad():
        target = x.softmax(1)
    return spread(x * target)
def also_sent_to_a_queue(x):
    keys = x.detach()
    plain_gather(keys)
    return spread(x * keys)
def exact_by_a_trick(x):
    dist.all_reduce(total := x.detach().mean())
    return (total / W() + x.mean() - x.mean().detach()).exp() + (x * x.detach()).mean()
quantise = rule(torch.round, 1)
declare(
    aliased_class=lambda x: spread(quantise(x * 3.3)),
    detach=lambda x: spread(x * x.detach()),
    data=lambda x: spread(x * x.data),
    item=lambda x: spread(x) / (1 + spread(x).item() ** 2),
    numpy=lambda x: spread(x * torch.from_numpy(x.detach().numpy() ** 2)),
    straight_through=lambda x: spread(x + (x.round() - x).detach()),
    rounding_class=lambda x: spread(rule(torch.round, 1)(x * 3.3)),
    under_no_grad=under_no_grad, exact_by_a_trick=exact_by_a_trick,
    also_sent_to_a_queue=also_sent_to_a_queue,
)
""",
        *SMALL,
        cases=8,
    )
    assert list(outcome.faults().values()) == ["pass"] * 10
    for each in outcome.report["subjects"]:
        assert any("gradient stops at subjects.py:" in note for note in each["notes"]), each["name"]


def test_a_stop_that_feeds_a_collective_is_a_cut_until_it_is_declared(program):
    outcome = program.check(
        HELPERS
        + """
def keys(x):
    return (x @ plain_gather(x).T).logsumexp(1).mean() + (x * x.detach()).mean()
def by_item(x):
    dist.all_reduce(mean := torch.tensor(x.mean().item(), dtype=x.dtype))
    return (x - mean / W()).exp().mean()
declare(keys=keys, by_item=by_item)
declare(["plain_gather"], declared=keys, second_fault=lambda x: keys(x) + by_item(x))
""",
        *SMALL,
        cases=8,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == [
        "fail",
        "fail",
        "pass",
        "fail",
    ]
    assert outcome.faults()["keys"] == "descent cut"
    assert 'stops=["plain_gather"]' in outcome.finding("keys")["message"]
    assert "plain_gather" not in outcome.finding("second_fault")["message"].replace("all_", "")
    assert "skip=" not in outcome.text


def test_the_code_round_a_declared_class_is_still_judged(program):
    outcome = program.check(
        HELPERS
        + """
class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)
    @staticmethod
    def backward(ctx, grad):
        return -grad
declare(undeclared=lambda x: spread(Reverse.apply(x)))
declare(
    [Reverse],
    declared=lambda x: spread(Reverse.apply(x.tanh())),
    wrong_before=lambda x: spread(Reverse.apply(rule(torch.exp, 1)(x))),
)
""",
        *SMALL,
        cases=8,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["fail", "pass", "fail"]


def test_a_slope_that_cannot_be_measured_leaves_the_subject_inconclusive(program):
    outcome = program.check(
        """
        @subject(inputs=X, dtypes=["float64"])
        def insists(x):
            assert x.half().dtype == torch.float16
            return spread(x)
        """,
        cases=8,
    )
    assert (outcome.status, outcome.faults()) == (5, {"insists": "inconclusive"})
    assert "descent could not be judged" in outcome["insists"]["reason"]
    kept = (program.folder / "report.json").rename(program.folder / "kept.json")
    assert program("report", kept).faults() == {"insists": "inconclusive"}


def test_no_intended_stop_hides_a_lost_gradient(program):
    outcome = program.check(
        HELPERS
        + """
def plain_mean(x):
    dist.all_reduce(x := x.detach().clone())
    return x / W()
def mean(x):
    return dist.nn.all_reduce(x) / W()
def own_gradient(x):
    return x + (plain_mean(x) - x.detach())
def no_gradient(x):
    return plain_mean(x) + 0 * x
@torch.no_grad()
def target(x):
    return x.softmax(1)
def centred(mean):
    return lambda x: (x - mean(x.mean(0))).square().mean() + (x * target(x)).mean()
def rounded(mean, round):
    return lambda x: mean(round(4 * x).square().mean()).add(1).sqrt()
def straight_through(x):
    return x + (x.round() - x).detach()
declare(["target"], centred=centred(mean), centred_by_own_gradient=centred(own_gradient))
for name, round in dict(written_out=straight_through, by_class=rule(torch.round, 1)).items():
    declare(**{name: rounded(mean, round), f"{name}_and_cut": rounded(no_gradient, round)})
""",
        *SMALL,
        "--no-explain",
        cases=12,
    )
    failed = {name for name, fault in outcome.faults().items() if fault != "pass"}
    assert failed == {"centred_by_own_gradient", "written_out_and_cut", "by_class_and_cut"}
    assert all(outcome[name]["verdict"] == "fail" for name in failed)


def test_an_alias_that_is_older_than_the_engine_is_seen(program):
    script = program.write(
        HELPERS
        + """
quantise = rule(torch.round, 1)
def mean(x):
    return dist.nn.all_reduce(x) / W()
def cut_mean(x):
    return mean(x.detach()) + 0 * x
def verdict(mean):
    @subject(inputs=X)
    def loss(x):
        return mean(quantise(4 * x).square().mean()).add(1).sqrt()
    return rankcheck.check(loss, cases=12, seed=1, world_sizes=[2], dtypes=["float64"]).verdict
print(verdict(mean), verdict(cut_mean))
"""
    )
    status, text = program.start_afresh([sys.executable, script])
    assert (status, text.splitlines()[-1]) == (0, "pass fail")


def test_a_result_that_rounds_does_not_excuse_the_gradient_of_another(program):
    outcome = program.check(
        """
        class Split(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: (x.round(), x.tanh().sum(1)))
            backward = staticmethod(lambda ctx, whole, rest: whole + 7 * rest[:, None])
        @subject(inputs=X)
        def wrong_second(x):
            whole, rest = Split.apply(x * 3.3)
            return whole.square().mean() + rest.mean()
        """,
        *SMALL,
        "--no-explain",
        cases=8,
    )
    assert outcome.finding("wrong_second")["property"] == "descent"


def test_a_logged_tie_leaves_cases_conclusive(program):
    outcome = program.check(
        """
        @subject(inputs=X)
        def signs(x):
            h = x + (x.sign() - x).detach()
            return {"loss": spread(h), "first_wins": (h.argmax(1) == 0).to(x.dtype).mean()}
        """,
        *SMALL,
        cases=24,
    )
    assert outcome.faults() == {"signs": "pass"}
    assert "inconclusive" not in outcome.text


def test_a_long_case_has_its_last_slope_measured_and_says_which_it_left_out(program):
    outcome = program.check(
        """
        class Doubled(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x.clone())
            backward = staticmethod(lambda ctx, grad: 2 * grad)
        @subject(inputs=X, steps=20, variants={"wrong_from": [15, 99]})
        class Late(nn.Module):
            def __init__(self, wrong_from):
                super().__init__()
                self.left = wrong_from
            def forward(self, x):
                self.left -= 1
                return (Doubled.apply(x.tanh()) if self.left < 0 else x.tanh()).square().mean()
        """,
        *("--world-sizes=1", "--dtypes=float64", "--no-explain"),
        cases=30,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["fail", "pass"]
    assert "the last and one between" in " ".join(outcome["Late[wrong_from=99]"]["notes"])
