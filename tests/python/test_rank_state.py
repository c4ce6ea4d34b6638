"""Code that is written for one process a rank."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from processes import is_running, wait_until
from runs import script_verdict

SMALL = ("--world-sizes", "1-3")
OWN_PROCESS = "each rank had a process of its own"

# Each keeps what it is first told, in a way that real code does.
KEEPERS = """
import contextvars, ctypes, functools, threading, types
cached = functools.lru_cache(lambda: dist.get_world_size())
def in_global():
    global SIZE
    SIZE = globals().get("SIZE") or dist.get_world_size()
    return SIZE
class Singleton:
    shared = {}
    def __init__(self):
        self.__dict__ = self.shared
        self.shared.setdefault("size", dist.get_world_size())
def in_default(kept=[]):
    kept[:] = kept or [dist.get_world_size()]
    return kept[0]
BUFFER = torch.zeros(())
def in_tensor():
    if BUFFER == 0:
        dist.all_reduce(BUFFER.data.add_(1))
    return BUFFER.item()
def in_environment():
    return int(os.environ.setdefault("MY_SIZE", str(dist.get_world_size())))
def out_of_sight():
    return vars(torch).setdefault("my_size", dist.get_world_size())
WAYS = dict(cached=cached, in_global=in_global, singleton=lambda: Singleton().size,
            in_default=in_default, in_tensor=in_tensor, in_environment=in_environment,
            out_of_sight=out_of_sight)
def total(x):
    return dist.nn.all_reduce(x.tanh().mean(0))
def declare(name, size):
    subject(inputs=X, name=f"{name}_right")(lambda x: (total(x) / size()).square().sum())
    if name in ("cached", "out_of_sight"):
        subject(inputs=X, name=f"{name}_wrong")(lambda x: x.tanh().mean() * size())
for name, size in WAYS.items():
    declare(name, size)
"""


def test_each_rank_world_and_reference_has_state_of_its_own(program):
    outcome = program.check(KEEPERS, *SMALL, cases=16)
    assert len(outcome.faults()) == 9
    for name, fault in outcome.faults().items():
        assert fault == ("pass" if name.endswith("right") else "value scaled"), name
        assert any(OWN_PROCESS in note for note in outcome[name]["notes"]), name
    finding = outcome.finding("out_of_sight_wrong")
    assert (finding["factor"], len(finding["case"]["rows"])) == ("W", 2)
    assert program("replay", finding["case_file"]).status == 1


@pytest.mark.parametrize("command", [["check", "--backend", "gloo"], ["fuzz"]])
def test_that_holds_on_a_real_backend_and_in_a_campaign(program, command):
    path = program.write(KEEPERS)
    names = ["cached_right", "out_of_sight_right", "out_of_sight_wrong"]
    outcome = program(*command, *(f"{path}::{name}" for name in names), *SMALL, "--cases", 20)
    assert outcome.faults() == dict(zip(names, ["pass", "pass", "value scaled"], strict=True))


def test_mutants_are_judged_alike_with_and_without_state(program):
    path = program.write("""
        import functools
        def declare(name, size):
            @subject(inputs=X, name=name, dtypes=["float64"], world_sizes=[1, 2])
            def loss(x):
                return (dist.nn.all_reduce(x.tanh().mean(0)) / size()).square().sum()
        declare("plain", dist.get_world_size)
        declare("cached", functools.cache(lambda: dist.get_world_size()))
        """)
    outcome = program("mutate", path, "--cases", 20, "--only", "*all_reduce*:[doa]*")
    plain, cached = (
        {m["id"]: m["status"] for m in outcome[name]["mutants"]} for name in ("plain", "cached")
    )
    assert plain == cached
    assert list(plain.values()).count("killed") >= 4


def test_a_subject_without_state_stays_on_threads(program):
    outcome = program.check("""
        import dataclasses, enum, logging, warnings
        WEIGHTS, log = torch.tensor([2.0]), logging.getLogger("mine")
        class Kind(enum.Enum):
            MEAN = 1
        @dataclasses.dataclass
        class Config:
            kind: Kind = Kind.MEAN
        CONFIG = Config()
        @subject(inputs=X)
        class Loss(nn.Module):
            def forward(self, x):
                warnings.warn("noisy")
                log.info("%s", CONFIG.kind)
                self.latest = spread(x) * WEIGHTS.item()
                return self.latest
        """)
    assert (outcome.faults(), outcome["Loss"]["notes"]) == ({"Loss": "pass"}, [])


def test_what_one_case_leaves_for_another_is_no_finding(program):
    outcome = program.check(
        """
        KEPT = {}
        @subject(inputs=X, dtypes=["float64"])
        def keeps_its_weights(x):
            return spread(x * KEPT.setdefault("weights", torch.arange(x.shape[1]) + 1))
        """,
        *SMALL,
        cases=12,
    )
    result = outcome["keeps_its_weights"]
    assert result["verdict"] == "pass"
    assert not any("discarded" in note for note in result["notes"])
    assert any("each run had new processes" in note for note in result["notes"])


def test_a_global_that_only_rank_0_sets_fails_in_its_script_too(program):
    finding = program.check("""
        SETTINGS = {}
        @subject(inputs=X)
        def count_on_rank_0(x):
            dist.reduce(count := torch.tensor(len(x)), 0)
            if dist.get_rank() == 0:
                SETTINGS["count"] = count.item()
            dist.barrier()
            return x.tanh().sum() * dist.get_world_size() / SETTINGS.get("count", len(x))
        """).finding("count_on_rank_0")
    assert script_verdict(program, finding) == "shows the fault"


def test_memory_that_was_never_written_still_fails_in_new_processes(program):
    outcome = program.check(
        """
        @subject(inputs=X, reference=lambda x: x.mean())
        def a(x):
            return x.mean() + torch.empty(64, dtype=x.dtype).abs().sum()
        """,
        *SMALL,
        "--dtypes",
        "fp64",
        cases=8,
    )
    assert outcome["a"]["verdict"] == "fail"


def test_compiled_code_knows_its_own_rank(program):
    outcome = program.check(
        """
        @torch.compile(backend="eager", dynamic=True)
        def own_rows(everyones, rows):
            return everyones.narrow(0, dist.get_rank() * rows, rows)
        @subject(inputs=X, dtypes=["float64"])
        def compiled(x):
            return own_rows(gather(x), len(x)).tanh().mean()
        """,
        *["--world-sizes", 2, "--rows", 3, "--dims", "d=2", "--jobs", 1],
        cases=6,
    )
    assert outcome.faults() == {"compiled": "pass"}


@pytest.mark.parametrize(
    "prelude",
    [
        "SIZE = int(os.environ['WORLD_SIZE'])",
        "SIZE = int(os.getenv('WORLD_SIZE', 1))",
        "dist.init_process_group('nccl'); GROUP = dist.new_group(); SIZE = GROUP.size()",
    ],
)
def test_a_module_may_ask_for_its_rank_as_it_is_imported(program, prelude):
    outcome = program.check(
        f"""
        {prelude}
        subject(inputs=X, name="right")(lambda x: dist.nn.all_reduce(x.tanh().mean()) / SIZE)
        subject(inputs=X, name="wrong")(lambda x: x.tanh().mean() * SIZE)
        """,
        *SMALL,
        cases=12,
    )
    assert outcome.faults() == {"right": "pass", "wrong": "value scaled"}


def test_cases_vary_the_ranks_on_a_node(program):
    outcome = program.check("""
        def offset(x, rank):
            return (gather(x).narrow(0, rank * len(x), len(x)) * x).mean()
        def number(name):
            return int(os.environ[name])
        @subject(inputs=X)
        def by_local_rank(x):
            return offset(x, number("LOCAL_RANK"))
        @subject(inputs=X)
        def by_node_and_local_rank(x):
            first = number("GROUP_RANK") * number("LOCAL_WORLD_SIZE")
            return offset(x, first + number("LOCAL_RANK"))
        """)
    assert outcome["by_node_and_local_rank"]["verdict"] == "pass"
    finding = outcome.finding("by_local_rank")
    assert (len(finding["case"]["rows"]), finding["case"]["node_size"]) == (2, 1)
    assert script_verdict(program, finding) == "shows the fault"


def test_any_model_that_its_factory_can_build_is_checked(program):
    outcome = program.check(
        """
        import threading
        class Odd(nn.Linear):
            def __init__(self, d):
                super().__init__(d, 2)
        def with_lock(d):
            model = Odd(d)
            model.lock = threading.Lock()
            return model
        def with_closure(d):
            model = Odd(d)
            model.register_forward_hook(lambda _, inputs, output: output * model.bias)
            return model
        def with_its_world(d):
            model = Odd(d)
            model.size = dist.get_world_size()
            return model
        def declare(name, factory):
            @subject(inputs={"net": rankcheck.module(factory), **X}, name=name, dtypes=["float64"])
            def loss(net, x):
                size = getattr(getattr(net, "module", net), "size", dist.get_world_size())
                return dist.nn.all_reduce(net(x).tanh().mean()) / size
        for factory in (with_lock, with_closure, with_its_world):
            declare(factory.__name__, factory)
        declare("weight_norm", lambda d: nn.utils.weight_norm(Odd(d)))
        ONLY_ONE = with_lock(3)
        declare("shared", lambda: ONLY_ONE)
        """,
        *SMALL,
        "--dims",
        "d=3",
        cases=12,
    )
    assert list(outcome.faults().values()) == ["pass"] * 4 + ["error"]
    assert "rankcheck cannot copy that" in outcome["shared"]["reason"]


def test_a_rank_that_dies_in_its_own_process_is_a_crash(program):
    finding = program.check("""
        import functools, signal
        rank = functools.cache(lambda: dist.get_rank())
        @subject(inputs=X)
        def dies(x):
            if rank() == 1:
                os.kill(os.getpid(), signal.SIGSEGV)
            return spread(x)
        """).finding("dies")
    assert finding["cause"] == "crash"
    assert "Rank 1" in finding["message"]
    assert "SIGSEGV" in finding["message"]


def descendants(process):
    lists = Path(f"/proc/{process}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_rank_outlives_the_command(program, ending):
    path = program.write("""
        import functools, time
        rank = functools.cache(lambda: dist.get_rank())
        @subject(inputs=X, world_sizes=[3])
        def sleeps(x):
            if rank() == 2:
                open("asleep", "w").close()
                time.sleep(600)
            return x.mean()
        """)
    command = subprocess.Popen([program.path, "check", path, "--jobs", "1"], cwd=program.folder)
    wait_until((program.folder / "asleep").exists)
    started = descendants(command.pid)
    assert len(started) >= 5
    os.kill(command.pid, ending)
    command.wait()
    wait_until(lambda: not any(map(is_running, started)))
