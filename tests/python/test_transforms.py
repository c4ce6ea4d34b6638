"""torch.func, and higher-order ops such as torch.cond."""

SMALL = ("--world-sizes", "1-2", "--dtypes", "fp64", "--dims", "d=3")
ROUND = """
class Round(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.round())
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(lambda ctx, grad: grad)
"""
SHY = """
@subject(inputs=X)
def shy(x):
    assert "TESTING_ONLY" not in str(torch._C._dispatch_tls_local_include_set())
    return spread({})
"""


def test_stops_inside_a_transform_are_told_from_cuts(program):
    outcome = program.check(
        ROUND
        + """
for name, function in dict(
    straight_through=torch.vmap(lambda row: row + (row.round() - row).detach()),
    in_a_gradient=torch.func.grad(lambda x: (x * x.detach()).tanh().sum(1).sum()),
    rounding_class=torch.vmap(Round.apply),
    cut=lambda x: torch.vmap(Round.apply)(x + gather(x.detach()).mean(0)),
).items():
    subject(inputs=X, name=name)(lambda x, function=function: spread(function(x * 3.3)))
""",
        *SMALL,
        "--no-explain",
        cases=8,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["pass"] * 3 + ["fail"]
    assert "the backward of Round is taken to be intended" in outcome["rounding_class"]["notes"]


def test_a_declared_class_is_known_by_its_name_under_vmap(program):
    outcome = program.check(
        ROUND
        + """
class Reverse(Round):
    forward = staticmethod(lambda x: x.clone())
    backward = staticmethod(lambda ctx, grad: -grad)
for name, stops in dict(declared=["Reverse"], undeclared=[]).items():
    subject(inputs=X, name=name, stops=stops)(lambda x: spread(torch.vmap(Reverse.apply)(x)))
""",
        *SMALL,
        "--no-explain",
        cases=8,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["pass", "fail"]


def test_the_branches_of_cond_are_judged(program):
    outcome = program.check(
        """
        def either(x):
            return torch.cond(torch.tensor(True), torch.tanh, torch.sin, (x.contiguous(),))
        subject(inputs=X, name="right")(lambda x: spread(either(x)))
        subject(inputs=X, name="cut")(lambda x: spread(either(x + gather(x.detach()).mean(0))))
        """,
        *SMALL,
        "--no-explain",
        cases=3,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["pass", "fail"]


def test_code_that_interception_breaks_is_not_blamed_for_its_stops(program):
    outcome = program.check(SHY.format("x * x.detach()"), *SMALL, cases=8)
    assert outcome.faults() == {"shy": "inconclusive"}
    assert "looks for stop-gradients it raises AssertionError" in " ".join(outcome.text.split())


def test_code_that_interception_breaks_gets_no_mutation_score(program):
    outcome = program("mutate", program.write(SHY.format("x")), *SMALL, "--cases", 8)
    assert outcome.status == 4
    assert "its ops intercepted it raises AssertionError" in " ".join(outcome.text.split())


def test_a_step_on_clipped_gradients_of_single_rows_is_compared_with_one_device(program):
    outcome = program.check(
        """
        inputs = {"net": rankcheck.module(lambda d: nn.Linear(d, 2)), "x": rows("d", grad=False)}
        @subject(inputs=inputs, backward=True, variants={"how": [None, "unsynced", "by_hand"]})
        class PerRow:
            def __init__(self, net, how):
                self.optimizer, self.how = torch.optim.SGD(net.parameters(), lr=0.1), how
            def __call__(self, net, x):
                net = getattr(net, "module", net)
                loss = lambda own, row: torch.func.functional_call(net, own, row).square().sum()
                own = {name: each.detach() for name, each in net.named_parameters()}
                gradients, losses = torch.vmap(torch.func.grad_and_value(loss), (None, 0))(own, x)
                for name, each in net.named_parameters():
                    mean = gradients[name].tanh().mean(0).contiguous()
                    if self.how != "unsynced":
                        dist.all_reduce(mean, dist.ReduceOp.AVG)
                    if self.how == "by_hand":
                        each.data -= 0.1 * mean
                    else:
                        each.grad = mean
                self.optimizer.step()
                return losses.mean()
        """,
        *SMALL,
        "--no-explain",
        cases=6,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["pass", "fail", "pass"]
    assert "not held to the slope" in " ".join(outcome["PerRow[how=None]"]["notes"])


def test_a_place_in_traced_code_is_the_line_that_calls_it(program):
    outcome = program.check(
        """
        traced = torch.fx.symbolic_trace(lambda x: x - x.mean(0))
        @subject(inputs=X)
        def centred(x):
            return traced(x).square().mean()
        """,
        *SMALL,
        "--places",
    )
    assert "subjects.py:17   return traced(x)" in outcome.text
