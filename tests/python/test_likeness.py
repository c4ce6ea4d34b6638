"""What NCCL and Gloo would each do with a subject's calls."""

import pytest

RAISES = "completes exception"
REFUSED = "collectives exception"
HANGS = "collectives deadlock"

# For each subject: with no flag, its fault or a part of its warning; and its fault like NCCL and
# like Gloo. One that is not listed passes in all three, with no warning.
EXPECTED = {
    "tags_in_another_order": (RAISES, RAISES, "pass"),
    "unbatched_ring": ("NCCL may hang, since sends and receives", HANGS, "pass"),
    "groups_in_opposite_orders": ("NCCL may hang, since ranks issue", HANGS, "pass"),
    "recv_from_any_rank": ("NCCL rejects a recv from any rank", REFUSED, "pass"),
    "bitwise_or": ("NCCL rejects a bitwise", REFUSED, "pass"),
    "bitwise_and": ("NCCL rejects a bitwise", REFUSED, "pass"),
    "bitwise_xor": ("NCCL rejects a bitwise", REFUSED, "pass"),
    "average_of_bool": ("NCCL rejects averaging bool", REFUSED, "pass"),
    "tensor_on_the_cpu": ("NCCL rejects a tensor on the CPU", REFUSED, "pass"),
    "future_read_too_early": (RAISES, RAISES, RAISES),
    "gather_into_one_row": ("Gloo rejects gathering", "pass", REFUSED),
    "premultiplied_sum": ("Gloo rejects PREMUL_SUM", "pass", REFUSED),
    "broadcast_of_int16": ("Gloo and NCCL reject int16", REFUSED, REFUSED),
    "send_to_oneself": ("Gloo rejects a send to oneself", "pass", REFUSED),
    "one_rank_coalesces": ("Gloo rejects coalescing", "pass", REFUSED),
    "call_on_a_destroyed_group": (RAISES, RAISES, RAISES),
    "monitored_barrier": ("NCCL rejects monitored_barrier", REFUSED, "pass"),
}
SUBJECTS = 28


def check_departures(program, *flags):
    outcome = program(
        "check", program.root / "tests/python/subjects/departures.py", "--cases", 3, *flags
    )
    assert len(outcome.faults()) == SUBJECTS
    return outcome


def test_without_a_flag_silent_faults_fail_and_the_rest_warn(program):
    outcome = check_departures(program)
    for name, fault in outcome.faults().items():
        expected, warnings = EXPECTED.get(name, [None])[0], outcome[name]["warnings"]
        if expected == RAISES:
            assert fault == RAISES, name
        elif expected is None:
            assert (fault, warnings) == ("pass", []), name
        else:
            assert (fault, {expected in each for each in warnings}) == ("pass", {True}), name


@pytest.mark.parametrize(("backend", "column"), [("nccl", 1), ("gloo", 2)])
def test_like_a_backend_its_own_rules_are_findings(program, backend, column):
    outcome = check_departures(program, "--like", backend)
    expected = {name: EXPECTED.get(name, ["pass"] * 3)[column] for name in outcome.faults()}
    assert outcome.faults() == expected
    replay = next(line for line in outcome.text.splitlines() if "Replay: " in line).split()[2:]
    assert replay[-2:] == ["--like", backend]
    assert program(*replay).status == 1


def test_real_gloo_runs_what_is_legal_on_it(program):
    outcome = check_departures(program, "--backend", "gloo", "--like", "gloo")
    legal = {name for name in outcome.faults() if EXPECTED.get(name, ["pass"] * 3)[2] == "pass"}
    passed = {name for name, fault in outcome.faults().items() if fault == "pass"}
    assert passed ^ legal <= {"average_of_bool", "future_read_too_early"}


BRANCHES = """
def wrong_as(name, x):
    return spread(x) * (dist.get_world_size() if dist.get_backend() == name else 1)
@subject(inputs=X)
def as_nccl(x):
    return wrong_as("nccl", x)
@subject(inputs=X)
def as_gloo(x):
    return wrong_as("gloo", x)
"""


def test_a_subject_that_asks_for_the_name_is_tried_as_both(program):
    outcome = program.check(BRANCHES, cases=12)
    assert outcome.faults() == {"as_nccl": "value scaled", "as_gloo": "pass"}
    assert any("on Gloo it fails" in each for each in outcome["as_gloo"]["warnings"])
    assert "Gloo, where this case holds" in outcome.finding("as_nccl")["no_script_because"]
    like_gloo = program.check(BRANCHES, "--like", "gloo", "--properties", "value", cases=12)
    assert like_gloo.faults() == {"as_nccl": "pass", "as_gloo": "value scaled"}


def test_there_is_no_script_that_would_pass(program):
    finding = program.check("""
        @subject(inputs=X)
        def changes_too_early(x):
            work = dist.all_reduce(count := torch.ones(1), async_op=True)
            count /= 2
            work.wait()
            return spread(x)
        """).finding("changes_too_early")
    assert (finding["cause"], finding["script_file"]) == ("unwaited", None)


def test_the_built_ins_are_safe_on_both(program):
    for backend in ("nccl", "gloo"):
        outcome = program("check", "--like", backend, "--cases", 12, "--strict")
        assert (outcome.status, set(outcome.faults().values())) == (0, {"pass"})


def test_like_takes_two_names(program):
    outcome = program("check", "clip/local", "--like", "mpi")
    assert (outcome.status, "write nccl or gloo" in outcome.text) == (4, True)


@pytest.mark.parametrize("flags", [[], ["--like", "gloo"], ["--backend", "gloo"]])
def test_ddp_runs_with_a_communication_hook_that_returns_a_future(program, flags):
    outcome = program.check(
        """
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
        NET = rankcheck.module(lambda d: nn.Linear(d, 2))
        @subject(inputs={"net": NET, **X}, world_sizes=[1, 3])
        def hooked(net, x):
            if isinstance(net, nn.parallel.DistributedDataParallel) and not hasattr(net, "hooked"):
                net.hooked = net.register_comm_hook(None, allreduce_hook)
            return net(x).tanh().mean()
        """,
        *flags,
        cases=12,
    )
    assert outcome.faults() == {"hooked": "pass"}


@pytest.mark.parametrize("backend", ["gloo", "mpi"])
def test_real_ranks_also_run_at_the_same_time(program, backend):
    """The fault shows only if rank 1 is inside the subject while rank 0 is."""
    source = """
        import time
        @subject(inputs=X, world_sizes=[2], reference=lambda x: x.sum(), dtypes=["float64"])
        def shares_a_file(x):
            dist.barrier()
            with open("scratch", "w") as file:
                file.write(str(dist.get_rank()))
            time.sleep(0.03)
            with open("scratch") as file:
                return x.sum() * 2 + (file.read() != str(dist.get_rank()))
        """
    flags = ["--properties", "value", "--jobs", 1, "--rows", 1, "--dims", "d=1"]
    assert program.check(source, *flags, cases=8).faults() == {"shares_a_file": "pass"}
    finding = program.check(source, *flags, "--backend", backend).finding("shares_a_file")
    assert (finding["property"], finding["only_on_backend"]) == ("value", backend)
