"""The layers that keep something from one step to the next.

Each uses its state before it updates it. So no statistic that was reduced without gradient reaches
the loss of its own step, which would be a cut.
"""

from programs import spellings as spell
from programs.draft import Fault


def running_center(p):
    buffer = p.buffer("center", "torch.zeros(d)")
    mean = spell.constant_mean(p, "h", Fault.BUFFER)
    update = p.pick(f"{buffer}.lerp_({mean}, 0.25)", f"{buffer} = 0.75 * {buffer} + 0.25 * {mean}")
    p.add(f"""
        centered = h - {buffer}
        with torch.no_grad():
            {update}
        h = centered
    """)


def center_made_on_first_use(p):
    is_buffer = p.chance(60)
    first = p.buffer("first", "None") if is_buffer else p.parameter("first", "None")
    mean = spell.constant_mean(p, "h.detach()", Fault.BUFFER if is_buffer else Fault.NO_REDUCTION)
    p.add(f"""
        if {first} is None:
            {first} = {mean}
        else:
            h = h - 0.5 * {first}
    """)


def batch_norm(p):
    """The running statistics never reach the loss."""
    running_mean = p.buffer("running_mean", "torch.zeros(d)")
    running_var = p.buffer("running_var", "torch.ones(d)")
    gain = p.parameter("gain", "nn.Parameter(1 + 0.1 * torch.randn(d))")
    p.add(f"""
        mean = {spell.batch_mean(p, "h")}
        var = {spell.batch_mean(p, "(h - mean).square()")}
        with torch.no_grad():
            unbiased = var * {p.site("(n / max(n - 1, 1))", (Fault.FORMULA, "1"))}
            {running_mean}.lerp_({p.site("mean", (Fault.BUFFER, "h.mean(0)"))}, 0.1)
            {running_var}.lerp_(unbiased, {p.site("0.1", (Fault.FACTOR, "0.1 / world"))})
        h = {gain} * (h - mean) * (var + 0.01).rsqrt()
    """)


def count_of_rows(p):
    seen = p.buffer("seen", "torch.tensor(0)")
    more = p.site("n", p.uneven and (Fault.BUFFER, "len(x)"), (Fault.COUNT, "len(x)"))
    p.add(f"h = h * (1 + 1 / (2 + int({seen})))\n{seen} += {more}")


def codebook(p):
    codes = p.buffer("codes", "torch.randn(4, d)")
    p.add(f"""
        h = h.tanh()
        nearest = (h[:, None] - {codes}).square().sum(2).argmin(1)
        quantized = h + ({codes}[nearest] - h).detach()
        with torch.no_grad():
            members = F.one_hot(nearest, 4).to(h.dtype)
            sums = {spell.total_constant(p, "members.T @ h", Fault.BUFFER)}
            sizes = {spell.total_constant(p, "members.sum(0)", Fault.BUFFER)}
            {codes} = ({codes} + sums) / (1 + sizes[:, None])
        h = quantized + 0.5 * h
    """)


def random_direction(p):
    direction = p.buffer("direction", "torch.randn(d)")
    draw = "torch.randn(h.shape[1])"
    fresh = p.site(f"from_rank_0({draw})", (Fault.BUFFER, draw), single=draw)
    p.add(f"h = h + 0.3 * {direction}\n{direction} = {fresh}.to(h.dtype)")


def warm_up(p):
    steps = p.parameter("steps", "0")
    with p.faults_called(Fault.LATE):
        mean = spell.batch_mean(p, "h")
    p.add(f"""
        {steps} += 1
        if {steps} > {p.pick(1, 1, 2, 4)}:
            h = h - 0.5 * {mean}
    """)


LAYERS = {
    running_center: 5,
    center_made_on_first_use: 3,
    batch_norm: 4,
    count_of_rows: 2,
    codebook: 3,
    random_direction: 2,
    warm_up: 3,
}
