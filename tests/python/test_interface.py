"""What a declaration can say, and what a subject can do on its ranks."""

import json


def test_every_family_works_for_python_subjects(program):
    outcome = program("check", program.root / "tests/python/subjects/families.py", "--cases", 80)
    assert outcome.faults() == {
        "functional_gather": "pass",
        "simclr[offset=True]": "pass",
        "simclr[offset=False]": "value pairs",
        "infonce": "pass",
        "gradcache[restore=True]": "pass",
        "gradcache[restore=False]": "gradient unknown",
        "SyncBatchNorm": "pass",
        "plain_batch_norm": "value local-only",
    }
    assert "dropout = 0" in outcome.finding("gradcache[restore=False]")["message"]
    assert outcome.finding("simclr[offset=False]")["pair_map"]["expected"]["shape"] == [2, 2]


def test_a_wrong_backward_is_caught_without_a_reference(program):
    outcome = program.check(
        """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(context, x, rule):
                context.slope = rule(x)
                return x * x

            @staticmethod
            def backward(context, upstream):
                return upstream * context.slope, None

        def with_rule(rule):
            return lambda x: spread(Square.apply(x, rule) / 10)

        subject(inputs=X, name="right")(with_rule(lambda x: 2 * x))
        subject(inputs=X, name="half")(with_rule(lambda x: x.clone()))
        subject(inputs=X, name="sign")(with_rule(lambda x: 2 * x.abs()))
        subject(inputs=X, name="intended", skip=["descent"])(with_rule(torch.zeros_like))
        """
    )
    assert outcome.faults() == {
        "right": "pass",
        "half": "descent scaled",
        "sign": "descent unknown",
        "intended": "pass",
    }
    assert outcome.finding("half")["factor"] == "0.5"
    assert "name it in stops=" in outcome.finding("sign")["message"]
    assert outcome["intended"]["skipped"] == ["descent"]


def test_scales_accept_the_intended_factor_and_no_other(program):
    outcome = program.check(
        """
        def summed(x):
            return {"spread": spread(x) * dist.get_world_size()}

        lines = {"none": {}, "all": {"*": "W"}, "value": {"loss": "W"}, "wrong": {"*": "1/W"}}
        for name, scales in lines.items():
            subject(inputs=X, name=name, scales=scales)(summed)
        """
    )
    assert outcome.faults() == {
        "none": "value scaled",
        "all": "pass",
        "value": "gradient scaled",
        "wrong": "value scaled",
    }
    assert all(
        'scales={"*": "W"}' in outcome.finding(name)["message"] for name in ("none", "wrong")
    )


def test_classes_get_their_arguments_by_name_and_keep_state(program):
    outcome = program.check(
        """
        INPUTS = {
            "x": rows("d"),
            "weight": rankcheck.shared("d", 2),
            "words": rankcheck.tokens("length", 7, pad=0),
            "squash": rankcheck.choice(torch.tanh, torch.sin),
        }

        @subject(inputs=INPUTS, variants={"gathers": [True, False]}, dims={"d": (2, 5)})
        class Queue(nn.Module):
            def __init__(self, rank, world_size, rows, dtype, device, d, squash, gathers):
                super().__init__()
                assert (rank, world_size) == (dist.get_rank(), dist.get_world_size())
                self.facts = (rows, d), dtype, device, squash
                self.gathers = gathers
                self.gain = nn.Parameter(torch.rand(d))
                self.register_buffer("last", torch.zeros(d), persistent=False)
                self.register_buffer("own_rank", torch.tensor(rank))

            def forward(self, x, weight, words, squash):
                assert self.facts == (x.shape, x.dtype, x.device, squash)
                assert words.dtype == torch.long and words[:, 0].all() and words.max() < 7
                loss = squash((x * self.gain + self.last) @ weight).mean()
                self.last = (gather(x) if self.gathers else x)[-1].detach()
                return loss, 0
        """
    )
    assert outcome.faults() == {
        "Queue[gathers=True]": "pass",
        "Queue[gathers=False]": "state local-only",
    }
    assert any(
        "own_rank is not compared" in note for note in outcome["Queue[gathers=True]"]["notes"]
    )


def test_a_reference_can_keep_statistics_for_each_rank(program):
    outcome = program.check(
        """
        def ghost_reference(x, shards):
            return torch.stack([part.logsumexp(0).sum() for part in x.split(shards)]).mean()

        @subject(inputs=X, reference=ghost_reference, uneven=True)
        def ghost(x):
            return x.logsumexp(0).sum()
        """
    )
    assert outcome.faults() == {"ghost": "pass"}
    assert "never communicates" in outcome["ghost"]["warnings"][0]
    assert program("check", "subjects.py", "--strict").status == 1


def test_whole_steps_run_inside_ddp(program):
    outcome = program.check(
        """
        STEP = {"model": rankcheck.module(lambda d: nn.Linear(d, 3)), "x": rows("d", grad=False)}

        def step(collect, forward):
            def run(model, x):
                assert isinstance(model, nn.parallel.DistributedDataParallel)
                own = forward(model, x).tanh()
                loss = (own @ collect(own).T).logsumexp(1).mean()
                loss.backward()
                return loss
            return run

        def spliced(x):
            pieces = [piece.detach() for piece in dist.nn.all_gather(x)]
            pieces[dist.get_rank()] = x
            return torch.cat(pieces)

        declare = lambda name: subject(inputs=STEP, backward=True, name=name)
        declare("right")(step(gather, lambda model, x: model(x)))
        declare("cut")(step(spliced, lambda model, x: model(x)))
        declare("bypassed")(step(gather, lambda model, x: model.module(x)))
        """,
        cases=20,
    )
    assert outcome.faults() == {
        "right": "pass",
        "cut": "gradient cut",
        "bypassed": "gradient unknown",
    }
    assert "never averaged" in outcome.finding("bypassed")["message"]


def test_code_that_makes_its_own_float32_tensors_can_be_its_own_reference(program):
    outcome = program.check(
        """
        @subject(inputs=X)
        def float32_only(x):
            return spread(x @ torch.eye(x.shape[1]))

        @subject(inputs=X)
        def always_raises(x):
            return x.no_such_method()
        """
    )
    assert outcome.faults() == {"float32_only": "pass", "always_raises": "completes exception"}
    assert "float64" in outcome["float32_only"]["coverage"]["not_tried"]


def test_autocast_applies_to_the_forward_pass_of_float32_cases(program):
    source = """
        @subject(inputs=X, dtypes=["float32"], reference=lambda x: (x @ x.T).tanh().mean())
        def needs_autocast(x):
            scores = x @ gather(x).T
            assert scores.dtype == torch.bfloat16
            return scores.tanh().mean()
        """
    assert program.check(source, "--autocast", "bf16").faults() == {"needs_autocast": "pass"}
    assert program.check(source).faults() == {"needs_autocast": "completes exception"}


def test_each_rank_has_its_own_process_wide_state(program):
    outcome = program.check(
        """
        import random
        import numpy

        def draw():
            return random.random(), numpy.random.rand(), torch.rand(1).item()

        def seed():
            for each in (random.seed, numpy.random.seed, torch.manual_seed):
                each(dist.get_rank())

        @subject(inputs=X)
        def isolated(x):
            draws = [None] * dist.get_world_size()
            dist.all_gather_object(draws, draw())
            assert all(len(set(column)) == len(draws) for column in zip(*draws))
            seed()
            expected = draw()
            seed()
            dist.barrier()
            assert draw() == expected
            assert os.environ["RANK"] == str(dist.get_rank())
            on_node = int(os.environ["LOCAL_WORLD_SIZE"])
            assert os.environ["LOCAL_RANK"] == str(dist.get_rank() % on_node)
            assert os.environ["WORLD_SIZE"] == str(dist.get_world_size())
            return spread(x)

        @subject(inputs=X, world_sizes=[4])
        def subgroups(x):
            if dist.get_world_size() == 4:
                groups = [dist.new_group(ranks, backend="gloo") for ranks in ([0, 1], [2, 3])]
                half, place = divmod(dist.get_rank(), 2)
                total = torch.tensor(dist.get_rank())
                dist.all_reduce(total, group=groups[half])
                assert (total.item(), dist.get_rank(groups[half])) == ([1, 5][half], place)
            return spread(x)
        """,
        "--world-sizes=1,2,4",
        cases=8,
    )
    assert outcome.faults() == {"isolated": "pass", "subgroups": "pass"}


def test_targets_name_files_modules_and_single_subjects(program):
    program.write(
        """
        @subject("gather")
        @subject("gather", uneven=True)
        def stacked(x, **flags):
            return gather(x)

        subject("gather", name="v", variants={"k": [1, 2]})(stacked)
        """
    )
    names = ["stacked", "stacked#2", "v[k=1]", "v[k=2]"]
    for targets, expected in [
        (["subjects"], names),
        (["subjects.py::v", "subjects.py::v[k=1]"], names[2:]),
    ]:
        assert [each["name"] for each in program("list", *targets).report["subjects"]] == expected


def test_causes_that_a_subject_shares_with_its_own_reference(program):
    outcome = program.check(
        """
        @subject(inputs=X)
        def small_term_is_cut(x):
            return 25 * x.square().mean() + 0.01 * (x @ gather(x.detach()).T).logsumexp(1).mean()

        @subject(inputs=X)
        def gathers_in_half(x):
            return (x @ gather(x.tanh().half()).to(x.dtype).T).tanh().mean()

        @subject(inputs=X)
        def plain_number(x):
            return x.square().mean().item()

        @subject(inputs=X)
        def needs_two_rows(x):
            assert len(x) > 1 or dist.get_world_size() == 1
            return spread(x)
        """,
        "--dims",
        "d=2-6",
    )
    assert outcome.faults()["small_term_is_cut"] == "descent cut"
    assert outcome.finding("gathers_in_half")["cause"] == "precision"
    assert "no gradient at all" in outcome.finding("plain_number")["message"]
    assert "declare min_rows=2" in outcome.finding("needs_two_rows")["message"]


def test_a_tie_that_ranks_break_in_another_order_is_no_fault(program):
    program.write(
        """
        @subject(inputs=X)
        def hardest(x):
            own_first = gather(x).roll(-dist.get_rank() * len(x), 0)
            return (x @ own_first.T).topk(2).values.exp().mean()
        """
    )
    tied = {"rows": [2, 2], "dims": {"d": 4}, "inputs": {"x": {"recipe": "one_hot"}}}
    (program.folder / "tied.json").write_text(json.dumps({"format": 1, "dtype": "float64", **tied}))
    assert program("replay", "tied.json", "--target", "subjects.py").faults() == {
        "hardest": "inconclusive"
    }


def test_exit_handlers_and_buffered_output_of_a_target_are_not_lost(program, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    path = program.write(
        """
        import atexit
        atexit.register(print, "said at exit", end="")

        @subject(inputs=X)
        def listed(x):
            return spread(x)
        """
    )
    status, text = program.start_afresh([program.path, "list", path])
    assert status == 0
    assert "listed" in text
    assert text.endswith("said at exit")
