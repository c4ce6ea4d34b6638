"""A Python subject's finding has a script however the file is spelled, or says why it has none."""

import pytest
from runs import script_verdict, write_files

# Its gradient is wrong until there is a file named "mended".
LOSS = """
import os
import torch.distributed.nn
def spread(x, power=1):
    whole = torch.cat(torch.distributed.nn.all_gather(x))
    if torch.distributed.get_world_size() > 1 and not os.path.exists("mended"):
        whole = 2 * whole - whole.detach()
    return (whole**power).logsumexp(0).sum()
"""
X = '{"x": rankcheck.rows("d")}'
PLAIN = f"@rankcheck.subject(inputs={X})\ndef loss(x): return spread(x)\n"
SPELLINGS = {
    "one line": f"import torch, rankcheck\n{LOSS}{PLAIN}",
    "aliases": f"""
import torch as th, rankcheck as rc
from rankcheck import subject as declare, expose as show
{LOSS}
@declare(inputs={{"x": rc.rows("d")}})
def loss(x):
    show(width=x.shape[1])
    return spread(x) + th.zeros(())
""",
    "try": f"""
try:
    import rankcheck
except ImportError:
    rankcheck = None
{LOSS}
def loss(x):
    if rankcheck is not None:
        rankcheck.expose(width=x.shape[1])
    return spread(x)
if rankcheck:
    loss = rankcheck.subject(inputs={X})(loss)
""",
    "if": f"import sys\nif sys.platform:\n    import torch, rankcheck\n{LOSS}{PLAIN}",
    "inside a function": f"""
{LOSS}
def loss(x):
    import rankcheck as rc
    rc.expose(width=x.shape[1])
    return spread(x)
def declare():
    import rankcheck
    rankcheck.subject(inputs={X})(loss)
declare()
""",
    "partial": f"""
import functools, rankcheck
{LOSS}
rankcheck.subject(inputs={X}, name="loss")(functools.partial(spread, power=2))
""",
    "a named closure": f"""
import rankcheck
{LOSS}
def make(power):
    return lambda x: spread(x, power)
loss = rankcheck.subject(inputs={X}, name="loss")(make(2))
""",
    "lambdas of a loop": f"""
import rankcheck
{LOSS}
for name, power in (("loss", 2), ("other", 1)):
    rankcheck.subject(inputs={X}, name=name)([lambda y: y, lambda x, p=power: spread(x, p)][1])
""",
}
LAYOUTS = {
    "star import": {
        "common.py": f"import rankcheck\nfrom rankcheck import subject\nX = {X}\n{LOSS}",
        "losses.py": "from common import *\n@subject(inputs=X)\ndef loss(x): return spread(x)",
    },
    "relative import": {
        "project/__init__.py": "import rankcheck",
        "project/parts.py": LOSS,
        "project/checks/__init__.py": "",
        "project/checks/losses.py": f"import rankcheck\nfrom ..parts import spread\n{PLAIN}",
    },
    "extended path": {
        "source/parts.py": LOSS,
        "tests/losses.py": f"""
import pathlib, sys
import rankcheck
sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "source"))
from parts import spread
{PLAIN}""",
    },
    **{name: {"losses.py": source} for name, source in SPELLINGS.items()},
}
NARROW = ["--cases", 10, "--world-sizes", 2, "--dtypes", "float64"]


def assert_script_follows_the_fault(program, target):
    finding = program("check", f"{target}::loss", *NARROW).finding("loss")
    assert script_verdict(program, finding) == "shows the fault"
    (program.folder / "mended").touch()
    assert program("check", f"{target}::loss", *NARROW).status == 0
    assert script_verdict(program, finding) == "passes"
    return finding


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_ordinary_spelling_gives_a_script(program, layout):
    write_files(program, LAYOUTS[layout])
    assert_script_follows_the_fault(program, list(LAYOUTS[layout])[-1])


def test_a_finding_without_a_script_says_why(program):
    outcome = program.check(
        """
        def declare(factor):
            @subject("gather")
            def loss(x):
                return factor * gather(x)

        declare(2)
        """
    )
    finding = outcome.finding("loss")
    assert finding["script_file"] is None
    assert "closure" in finding.get("no_script_because", "")
    assert finding["no_script_because"] in " ".join(outcome.text.split())


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(
            """
            @subject(inputs=X, scales={"weight": "W"})
            class loss(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.weight, self.calls = nn.Parameter(torch.ones(())), 0

                def forward(self, x):
                    self.calls += 1
                    ranks = dist.get_world_size()
                    weight = ranks * self.weight - (ranks - 1) * self.weight.detach()
                    return spread(weight * x) + weight.square() + (self.calls > 1) * fault()
            """,
            id="scales in the steps before",
        ),
        pytest.param(
            """
            @subject(inputs=X, scales={"loss": "W", "x": "W"})
            def loss(x):
                shift = fault()
                ranks = dist.get_world_size()
                return {"a": ranks * (spread(x) + shift), "b": ranks * (spread(x) - shift)}
            """,
            id="a term under the factor of the loss",
        ),
        pytest.param(
            """
            @subject(inputs=X, scales={"count": "W"})
            def loss(x):
                return {"main": spread(x) + fault(), "count": dist.get_world_size()}
            """,
            id="a term with a factor of its own",
        ),
        pytest.param(
            """
            @subject(inputs=X, skip=["ranks"])
            def loss(x):
                return {"main": spread(x) + fault(), "ranks": dist.get_world_size()}
            """,
            id="a skipped term",
        ),
    ],
)
def test_a_script_keeps_to_scales_and_skip(program, source):
    path = program.write(source)
    fault = "def fault(): return float(dist.get_world_size() > 1 and not os.path.exists('mended'))"
    path.write_text(f"{path.read_text()}\n{fault}\n")
    assert assert_script_follows_the_fault(program, path)["property"] == "value"
