"""Narrow dtypes, as training code uses them."""

SMALL = ("--world-sizes", "1-3")


def test_autocast_a_scaler_and_numpy_round_without_an_alarm(program):
    outcome = program.check(
        """
        import numpy as np
        NET = {"net": rankcheck.module(lambda d: nn.Linear(d, 3)), **X}
        def step(net, x, dtype, factor):
            scaler = torch.amp.GradScaler("cpu")
            with torch.autocast("cpu", dtype):
                loss = net(x).float().square().mean() * factor
            scaler.scale(loss).backward()
            scaler.unscale_(torch.optim.SGD(net.parameters(), 0.1))
            return loss.detach()
        NET["x"] = rows("d", grad=False)
        amp = dict(inputs=NET, backward=True, dtypes=["float32"])
        subject(name="overflows", **amp)(lambda net, x: step(net, x, torch.float16, 1))
        subject(name="a_little_off", **amp)(
            lambda net, x: step(net, x, torch.bfloat16, 1 + 0.001 * (dist.get_world_size() - 1))
        )
        @subject(inputs={"t": rows(grad=False), **X})
        def in_numpy(t, x):
            sums = [None] * dist.get_world_size()
            dist.all_gather_object(sums, np.float32(t.tolist()).mean())
            return spread(x) * float(np.mean(sums))
        """,
        *SMALL,
        cases=12,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["pass", "fail", "pass"]
    assert outcome["overflows"]["coverage"]["properties"]["descent"] > 0


def test_precision_allows_the_rounding_and_nothing_else(program):
    outcome = program.check(
        """
        def narrowed(x):
            return gather(x.bfloat16()).to(x.dtype).logsumexp(0).sum()
        subject(inputs=X, name="undeclared", reference=spread)(lambda x: narrowed(x))
        declared = dict(inputs=X, reference=spread, precision=torch.bfloat16)
        subject(name="declared", **declared)(lambda x: narrowed(x))
        subject(name="wrong", **declared)(lambda x: narrowed(x) * 1.001)
        """,
        *SMALL,
        *["--dtypes", "fp64"],
        cases=12,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["fail", "pass", "fail"]
    assert 'precision="bfloat16"' in outcome.finding("undeclared")["message"]


def test_a_narrow_path_is_held_to_the_wide_one(program):
    outcome = program.check(
        """
        def off_in(dtype, factor):
            return lambda x: spread(x) * (factor if x.dtype == dtype else 1)
        subject(inputs=X, name="float16", dtypes=["float16"])(off_in(torch.float16, 1.01))
        subject(inputs=X, name="bfloat16", dtypes=["bfloat16"])(off_in(torch.bfloat16, 1.02))
        @subject(inputs=X, dtypes=["bfloat16", "float16"])
        def own_eps(x):
            squares = x.square().mean(1, keepdim=True) + torch.finfo(x.dtype).eps
            return spread(x * squares.rsqrt() / torch.tensor(0.07, dtype=x.dtype))
        @subject(inputs=X, dtypes=["bfloat16"])
        def cut(x):
            dist.all_reduce(mean := x.detach().mean(0))
            return (x * mean / dist.get_world_size()).tanh().mean()
        """,
        *SMALL,
        cases=24,
    )
    faults = outcome.faults()
    assert faults.pop("cut").startswith("descent")
    assert faults == {"float16": "value dtype", "bfloat16": "value dtype", "own_eps": "pass"}


def test_a_small_fault_after_the_first_step_shows_through_16_bit_rounding(program):
    outcome = program.check(
        """
        NET = {"net": rankcheck.module(lambda d: nn.Linear(d, 3)), **X}
        @subject(inputs=NET, dtypes=["float32"], variants={"off": [0, 0.002]})
        class Autocast(nn.Module):
            def __init__(self, off):
                super().__init__()
                self.off, self.factor = off, 1
            def forward(self, net, x):
                with torch.autocast("cpu", torch.bfloat16):
                    loss = net(x).tanh().float().square().mean() * self.factor
                self.factor = 1 + self.off * (dist.get_world_size() - 1)
                return loss
        @subject(inputs=NET, dtypes=["bfloat16", "float16"])
        def cheaper_formula(net, x):
            return net(x).square().mean() * (1 if x.dtype == torch.float64 else 1.003)
        """,
        *SMALL,
        "--no-explain",
        cases=40,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == ["pass", "fail", "pass"]


def test_replicas_that_drift_in_bfloat16_after_the_first_step_are_caught(program):
    outcome = program.check(
        """
        @subject(inputs=X, dtypes=["bfloat16"], variants={"syncs_later": [True, False]})
        class Centre(nn.Module):
            def __init__(self, d, syncs_later):
                super().__init__()
                self.register_buffer("centre", torch.ones(d))
                self.syncs, self.syncs_later = True, syncs_later
            def forward(self, x):
                mean = x.detach().mean(0)
                if self.syncs:
                    dist.all_reduce(mean, dist.ReduceOp.AVG)
                self.centre.lerp_(mean, 0.1)
                self.syncs = self.syncs_later
                return x.square().mean()
        """,
        *SMALL,
        "--no-explain",
    )
    assert outcome["Centre[syncs_later=True]"]["verdict"] == "pass"
    assert outcome["Centre[syncs_later=False]"]["verdict"] == "fail"


def test_an_eps_that_the_reference_shares_excuses_nothing(program):
    outcome = program.check(
        """
        @subject(inputs=X, dtypes=["bfloat16"], variants={"factor": [1, 1.04]})
        def normed(x, factor):
            small = 0.01 * gather(x)
            loss = (small.square() / (small.square().mean() + 0.01)).mean()
            return loss * factor if x.dtype == torch.bfloat16 else loss
        """,
        *SMALL,
        "--no-explain",
    )
    assert outcome["normed[factor=1]"]["verdict"] == "pass"
    assert outcome["normed[factor=1.04]"]["verdict"] == "fail"
