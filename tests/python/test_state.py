"""State, metrics and sizes that the reference does not share."""

SMALL = ("--world-sizes", "1-3", "--dtypes", "fp64")


def test_buffers_that_come_late_or_grow_with_the_world_are_judged(program):
    outcome = program.check(
        """
        @subject(inputs=X, variants={"gathers": [True, False], "late": [True, False]})
        class Keeps(nn.Module):
            def __init__(self, d, world_size, gathers, late):
                super().__init__()
                self.gathers = gathers
                self.register_buffer("kept", None if late else torch.zeros(world_size, d))
                self.register_buffer("labels", None)
                self.register_buffer("own_rows", None)
            def forward(self, x):
                mean = (gather(x) if self.gathers else x).detach().mean(0)
                self.kept = mean if self.kept is None else self.kept + mean
                self.labels = torch.arange(len(x)).repeat(2) + dist.get_rank()
                self.own_rows = x.detach()
                return spread(x)
        """,
        *SMALL,
        cases=12,
    )
    assert list(outcome.faults().values()) == ["pass", "pass", "state local-only", "replicas drift"]


def test_an_only_buffer_that_should_be_zero_is_judged(program):
    outcome = program.check(
        """
        @subject(inputs=X, variants={"syncs": [True, False]})
        class Centre(nn.Module):
            def __init__(self, d, syncs):
                super().__init__()
                self.register_buffer("centre", torch.zeros(d))
                self.syncs = syncs
            def forward(self, x):
                h = x.tanh() - gather(x.tanh()).mean(0)
                seen = gather(h) if self.syncs else h
                self.centre.lerp_(seen.detach().mean(0), 0.25)
                return spread(h)
        """,
        "--world-sizes",
        "2-3",
    )
    assert outcome["Centre[syncs=True]"]["verdict"] == "pass"
    assert outcome["Centre[syncs=True]"]["coverage"]["dtypes"]["float64"]["inconclusive"] == 0
    assert outcome["Centre[syncs=False]"]["verdict"] == "fail"


def test_a_parameter_that_the_reference_lacks_is_held_to_one_rank(program):
    outcome = program.check(
        """
        @subject(inputs=X, reference=spread, variants={"right": [True, False]})
        class Gain(nn.Module):
            def __init__(self, right):
                super().__init__()
                self.gain = nn.Parameter(torch.ones(()))
                if not right:
                    self.gain.register_hook(lambda grad: grad * dist.get_world_size())
            def forward(self, x):
                return spread(x * self.gain)
        """,
        *SMALL,
        cases=12,
    )
    assert list(outcome.faults().values()) == ["pass", "gradient scaled"]
    assert outcome.finding("Gain[right=False]")["tensor"] == "gain"


def test_metrics_are_compared_and_never_added(program):
    outcome = program.check(
        """
        def logged(x):
            return {"spread": spread(x), "mean": x.mean().detach(), "rows": x.detach().repeat(2, 1)}
        subject(inputs=X, name="metric", reference=spread)(lambda x: logged(x))
        @subject(inputs=X, reference=spread)
        def total(x):
            return {"loss": spread(x), "part": x.mean()}
        subject(inputs=X, name="local")(lambda x: {"loss": spread(x), "most": x.max().item()})
        subject(inputs=X, name="ties")(lambda x: gather(x.amax(0, True)).amax(0).square().mean())
        """,
        *SMALL,
        cases=30,
    )
    assert [each["verdict"] for each in outcome.report["subjects"]] == [
        "pass",
        "pass",
        "fail",
        "pass",
    ]
    assert outcome.finding("local")["tensor"] == "most"


def test_a_default_check_goes_beyond_the_usual_sizes(program):
    outcome = program.check(
        """
        only = dict(inputs=X, dtypes=["float64"])
        subject(name="ranks", **only)(lambda x: spread(x) * (2 if dist.get_rank() > 7 else 1))
        @subject(**only)
        class Late:
            steps = 0
            def __call__(self, x):
                self.steps += 1
                hooked = x.clone()
                hooked.register_hook(lambda grad, late=self.steps == 5: grad * (1 + late))
                return spread(hooked)
        subject(name="right", **only)(spread)
        """,
        cases=48,
    )
    assert len(outcome.finding("ranks")["case"]["rows"]) == 9
    assert outcome.finding("Late")["property"] == "descent"
    most = outcome["right"]["coverage"]["most"]
    assert (most["rows_on_a_rank"] > 64, most["rows"] > 256) == (True, True)
