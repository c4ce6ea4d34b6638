"""Subjects that name the GPU, checked on a machine that has none."""

from runs import script_verdict

STOOD_IN = "it names the GPU, and the CPU stood in for that"


def test_they_run_on_the_cpu_and_the_report_says_so(program):
    outcome = program.check("""
        def count(x):
            dist.all_reduce(n := torch.tensor(len(x), device=torch.cuda.current_device()))
            return n
        @subject(inputs=X, uneven=True)
        def right(x):
            return x.cuda().tanh().sum() * dist.get_world_size() / count(x)
        @subject(inputs=X, uneven=True)
        def wrong(x):
            return x.to("cuda").tanh().sum() / count(x)
        @subject(inputs=X)
        def never_names_it(x):
            return spread(x)
        """)
    assert list(outcome.faults().values()) == ["pass", "value scaled", "pass"]
    notes = [STOOD_IN in each["notes"] for each in outcome.report["subjects"]]
    assert notes == [True, True, False]
    assert program("replay", outcome.finding("wrong")["case_file"]).status == 1


def test_the_script_of_such_a_finding_shows_it(program):
    finding = program.check("""
        @subject(inputs=X)
        def wrong(x):
            return x.cuda().tanh().sum()
        """).finding("wrong")
    assert script_verdict(program, finding, with_rankcheck=True) == "shows the fault"


def test_subgroups_without_a_size_are_the_nodes(program):
    outcome = program.check(
        """
        dist.init_process_group("nccl")
        NODE, _ = dist.new_subgroups()
        @subject(inputs=X, dtypes=["float64"])
        def over_one_node(x):
            return (dist.nn.all_reduce(x.mean(), group=NODE) / NODE.size()).tanh()
        """,
        *["--world-sizes", "2,3"],
    )
    assert "all ranks are on one node" in outcome.finding("over_one_node")["message"]


def test_code_that_needs_a_real_one_cannot_be_checked_here(program):
    outcome = program.check("""
        @subject(inputs=X)
        def fused(x):
            import flash_attn
            return flash_attn.loss(x)
        """)
    assert (outcome.status, outcome.faults()) == (5, {"fused": "inconclusive"})
    assert "cannot be checked here: it imports flash_attn" in outcome["fused"]["reason"]


def test_pytorchs_sync_batch_norm_passes_but_for_an_empty_rank_in_float16(program):
    outcome = program.check("""
        def layer(channels, eps, momentum, affine, track_running_stats, group):
            return nn.SyncBatchNorm(channels, eps, momentum, affine, track_running_stats, group)
        subject("syncbn", name="usual", uneven=True, groups=True, min_rows=2)(layer)
        subject("syncbn", name="empty", empty=True, dtypes=["float16"],
                options={"track_running_stats": [True]})(layer)
        def converted(d):
            model = nn.Sequential(nn.Linear(d, 3), nn.BatchNorm1d(3))
            return nn.SyncBatchNorm.convert_sync_batchnorm(model)
        @subject(inputs={"net": rankcheck.module(converted), **X}, min_rows=2, dtypes=["float64"])
        def in_a_model(net, x):
            return net(x).exp().mean()
        """)
    assert list(outcome.faults().values()) == ["pass", "collectives mismatch", "pass"]
    assert outcome["usual"]["warnings"] == []
