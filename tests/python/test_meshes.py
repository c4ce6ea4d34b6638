"""Subjects on meshes: their verdicts, scripts, case files and mistakes."""

import json

import pytest
from runs import script_verdict

REGIONS = """
import torch.nn.functional as F
from rankcheck import integers, module, tensor

def summed(x, group):
    total = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total, group=group)
    return total

class Enter(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group):
        ctx.group = group
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return summed(gradient, ctx.group), None

class Leave(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group):
        return summed(x, group)

    @staticmethod
    def backward(ctx, gradient):
        return gradient, None

MLP = {
    "inputs": {"x": tensor("n/dp d"), "up": tensor("h/tp d"), "down": tensor("d h/tp")},
    "output": tensor("n/dp d"),
}
"""


def check(program, source, *flags, cases=30):
    lines = [line.removeprefix(" " * 8) for line in source.splitlines()]
    return program.check(REGIONS + "\n".join(lines), *flags, cases=cases)


def test_a_megatron_mlp_passes_and_its_twins_fail_along_their_axis(program):
    outcome = check(
        program,
        """
        @subject(**MLP, variants={"fault": ["none", "enter", "leave", "twice", "axis"]})
        def mlp(x, up, down, mesh, fault):
            tp = mesh["tp"].get_group()
            if fault != "enter":
                x = Enter.apply(x, mesh["dp"].get_group() if fault == "axis" else tp)
            part = F.linear(F.linear(x, up).tanh(), down)
            if fault == "twice":
                return dist.nn.all_reduce(part, group=tp)
            return part if fault == "leave" else Leave.apply(part, tp)
        """,
    )
    faults = outcome.faults()
    assert faults.pop("mlp[fault=axis]").startswith("gradient")
    assert faults == {
        "mlp[fault=none]": "pass",
        "mlp[fault=enter]": "gradient unsummed",
        "mlp[fault=leave]": "value unsummed",
        "mlp[fault=twice]": "gradient scaled",
    }
    assert outcome.finding("mlp[fault=twice]")["factor"] == "tp"
    for fault in ("enter", "leave", "twice"):
        finding = outcome.finding(f"mlp[fault={fault}]")
        assert (finding["axis"], finding["case"]["mesh"]) == ("tp", {"dp": 1, "tp": 2})
        assert script_verdict(program, finding, with_rankcheck=True) == "shows the fault"
    del faults["mlp[fault=none]"]
    assert program("replay", ".rankcheck").faults().items() >= faults.items()


def test_a_script_on_a_mesh_passes_once_the_fault_is_mended(program):
    outcome = check(
        program,
        """
        @subject(inputs={"x": tensor("n/dp d"), "w": tensor("h/tp d")})
        def loss(x, w, mesh):
            tp = mesh["tp"].get_group()
            x = x.clone()
            return Leave.apply(F.linear(x, w).sin().sum(1).mean(), tp)
        """,
    )
    finding = outcome.finding("loss")
    assert script_verdict(program, finding) == "shows the fault"
    script = program.folder / finding["script_file"]
    enter = REGIONS[REGIONS.index("class Enter") : REGIONS.index("class Leave")]
    mended = script.read_text().replace("x = x.clone()", "x = Enter.apply(x, tp)")
    script.write_text(mended.replace("SUBJECT =", enter + "SUBJECT =", 1))
    assert script_verdict(program, finding) == "passes"


def test_a_model_of_plain_shards_is_given_pieces_of_the_references(program):
    outcome = check(
        program,
        """
        class Shards(nn.Module):
            def __init__(self, mesh, sums):
                super().__init__()
                self.tp, self.sums = mesh["tp"].get_group(), sums
                width = 12 // mesh["tp"].size()
                self.up, self.down = nn.Linear(3, width), nn.Linear(width, 3, bias=False)

            def forward(self, x):
                x = Enter.apply(x, self.tp) if self.sums else x
                return Leave.apply(self.down(self.up(x).tanh()), self.tp)

        LAYOUTS = {"up.weight": "h/tp d", "up.bias": "h/tp", "down.weight": "d h/tp"}

        def step(model, x):
            return model(x).square().mean()

        for sums in (True, False):
            model = module(lambda mesh, sums=sums: Shards(mesh, sums), layouts=LAYOUTS)
            mesh = {"dp": [1, 2], "tp": [1, 2, 3]}
            subject(name=f"sums_{sums}", mesh=mesh, inputs={"model": model, "x": rows(3)})(step)
        """,
        cases=15,
    )
    assert outcome.faults() == {"sums_True": "pass", "sums_False": "gradient unsummed"}


def test_a_bias_of_zeros_hides_nothing_and_sizes_of_the_model_are_not_drawn(program):
    outcome = check(
        program,
        """
        def shard(mesh):
            layer = nn.Linear(6 // mesh.size(), 2)
            nn.init.zeros_(layer.bias)
            return layer

        ROW = {"model": module(shard, layouts={"weight": "out h/tp"}), "x": tensor("n 6/tp")}

        @subject(inputs=ROW, output=tensor("n 2"), steps=1, world_sizes=[1, 2, 3])
        def bias_on_each_rank(model, x, mesh):
            return Leave.apply(model(x), mesh.get_group())
        """,
        cases=8,
    )
    finding = outcome.finding("bias_on_each_rank")
    assert (finding["property"], finding["case"]["dims"]) == ("value", {"n": 1})
    assert script_verdict(program, finding) == "shows the fault"


def test_partial_zigzag_and_uneven_pieces_are_what_they_say(program):
    outcome = check(
        program,
        """
        @subject(inputs={"x": tensor("n d/tp")}, output=tensor("n", partial="tp"), empty=True)
        def partial_sums(x):
            return x.sin().sum(1)

        ZIGZAG = tensor("s/cp", order="zigzag")

        @subject(inputs={"x": ZIGZAG}, output=ZIGZAG, variants={"zigzag": [True, False]})
        def positions(x, zigzag):
            chunks = torch.arange(len(x) * dist.get_world_size()).chunk(2 * dist.get_world_size())
            rank = dist.get_rank()
            own = (chunks[rank], chunks[-1 - rank]) if zigzag else chunks[2 * rank : 2 * rank + 2]
            return x * torch.cat(own).to(x.dtype).cos()

        @subject(inputs={"x": tensor("d/tp")}, uneven=True)
        def size_from_own_piece(x, mesh):
            return Leave.apply(x.sin().sum(), mesh.get_group()) / (len(x) * mesh.size())
        """,
        "--dtypes=float64",
    )
    assert outcome.faults() == {
        "partial_sums": "pass",
        "positions[zigzag=True]": "pass",
        "positions[zigzag=False]": "value unknown",
        "size_from_own_piece": "value uneven",
    }
    assert outcome.finding("size_from_own_piece")["case"]["dims"] == {"d": 3}


def test_the_flag_sets_the_sizes_and_a_typed_case_runs(program):
    outcome = program("check", "mlp", "--mesh", "dp=2,tp=1-3", "--cases", 20)
    assert outcome["mlp/column_row"]["coverage"]["mesh"] == {"dp": [2], "tp": [1, 2, 3]}
    case = {"format": 1, "mesh": {"dp": 1, "tp": 2}, "rows": [2, 2], "dtype": "float64"}
    subject = "faulty/column_input_gradient_not_summed"
    (program.folder / "case.json").write_text(json.dumps(case | {"subject": subject}))
    assert program("replay", "case.json").faults() == {subject: "gradient unsummed"}


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('inputs={"x": tensor("n h/tp/dp")}', "'h/tp/dp' has more than one slash"),
        ('inputs={"x": tensor("n/tp h/tp")}', "uses the axis tp a second time"),
        ('inputs={"x": tensor("n h/tp")}, mesh=("dp",)', 'write mesh=("dp", "tp")'),
        ('inputs={"x": tensor("h/tp", partial="tp")}', "both split and partial along tp"),
        ('inputs={"x": tensor("h/tp", order="snake")}', "there is no order 'snake'"),
        ('inputs={"x": tensor("h/a,b,c,d,e,f,g")}', "7 axes, and the limit is 6"),
    ],
)
def test_a_mistake_in_a_layout_is_named(program, declaration, message):
    outcome = check(program, f"@subject({declaration})\ndef f(x): ...")
    assert outcome.status == 4
    assert message in outcome["f"]["reason"]


def test_code_that_needs_a_mesh_is_told_what_to_declare(program):
    outcome = check(
        program,
        """
        from torch.distributed.fsdp import fully_shard
        from rankcheck import shared

        @subject(inputs={"model": module(lambda: nn.Linear(4, 4)), "x": rows(4)})
        def shards_its_model(model, x):
            fully_shard(model.module)
            return model(x).sum()

        @subject(inputs={"x": rows(2, grad=False), "w": shared(8, 2)}, world_sizes=[1, 2, 4])
        def splits_its_weight(x, w):
            own = w.chunk(dist.get_world_size())[dist.get_rank()]
            return Leave.apply(F.linear(gather(x), own).sin().sum(), None)
        """,
        cases=8,
    )
    assert "parallelize=shard" in outcome["shards_its_model"]["reason"]
    assert 'tensor("h/tp d")' in outcome.finding("splits_its_weight")["message"]


def test_mutants_of_a_mesh_are_made_and_killed(program):
    only = ["--only", "*all_reduce*", "--cases", 40]
    mutants = program("mutate", "mlp", *only)["mlp/column_row"]["mutants"]
    killed = {each["operator"] for each in mutants if each["status"] == "killed"}
    assert killed >= {"wrong_axis", "no_sum_in_backward", "sum_in_both_passes"}
    assert all(each["status"] == "killed" for each in mutants)


def test_pytorchs_own_parallelism_passes(program):
    files = [
        program.root / "examples" / name for name in ("tensor_parallel.py", "fully_sharded.py")
    ]
    outcome = program("check", *files, "--cases", 2, "--world-sizes", 4, "--dtypes", "float64")
    faults = outcome.faults()
    assert faults.pop("first_try") == "gradient unsummed"
    assert list(faults.values()) == ["pass"] * 6
