"""The pieces without state that turn `h` into another `h`."""

from programs import spellings as spell
from programs.draft import Fault


def activation(p):
    value = p.pick(
        *("h.tanh()", "h.sigmoid() - 0.5", "F.gelu(h)", "F.silu(h)", "F.softplus(h)"),
        *("F.leaky_relu(h, 0.2)", "h / (1 + h.abs())", "h + 0.5 * h.roll(1, 1).tanh()"),
        *("h.clamp(-1.5, 1.5) + 0.1 * h", "F.log_softmax(h, 1)", "h - 0.5 * h.mean(1, True)"),
    )
    p.add(f"h = {value}")


def custom_activation(p):
    swish = p.site("Swish.apply", (Fault.BACKWARD, "SwishOfFixedGate.apply"), single="F.silu")
    p.add(f"h = {swish}(h)")


def center(p):
    p.add(f"h = h - {p.pick('', '0.5 * ')}{spell.batch_mean(p, 'h')}")


def standardize(p):
    p.add(f"mean = {spell.batch_mean(p, 'h')}")
    if p.uneven or p.chance(50):
        around = p.site("mean", (Fault.NO_REDUCTION, "h.mean(0)"))
        p.add(f"var = {spell.batch_mean(p, f'(h - {around}).square()')}")
    else:
        between = p.site(" + (h.mean(0) - mean).square()", (Fault.NO_REDUCTION, ""))
        p.add(f"var = h.var(0, correction=0){between}")
        p.add(f"var = {spell.total(p, 'var / world')}")
    eps = p.site("0.01", (Fault.FORMULA, "0.1"))
    p.add(f"h = (h - mean) / (var + {eps}).sqrt()")


def softmax_over_batch(p):
    local = not p.empty and (Fault.NO_REDUCTION, "h.detach().amax(0)")
    p.add(f"""
        weights = (h - {p.site("column_max(h)", local, single="h.detach().amax(0)")}).exp()
        h = h.tanh() + weights / {spell.total(p, "weights.sum(0)")}
    """)


def attention_over_batch(p):
    p.add(f"h = h.tanh()\nevery = {spell.gather(p, 'h')}")
    p.add("scores = h @ every.T / h.shape[1] ** 0.5")
    if p.chance(40):
        p.add(f"future = torch.arange(n) > ({spell.own_rows(p)})[:, None]")
        p.add("scores = scores.masked_fill(future, -torch.inf)")
    p.add("h = h + scores.softmax(1) @ every")


def mix_with_other_rows(p):
    others = p.pick("flip(0)", "roll(1, 0)", "cumsum(0).div(n)")
    p.add(f"h = 0.7 * h + 0.3 * {spell.gather(p, 'h')}.{others}[{spell.own_rows(p)}]")


def position_signal(p):
    p.add(f"position = {spell.own_rows(p)}")
    p.add("h = h + position.double().sin().to(h.dtype)[:, None]")


def norm_on_each_rank(p):
    p.per_rank = True
    part = "(h - h.mean(0)) / (h.var(0, correction=0) + 0.1).sqrt() + 0.5 * h"
    p.add(f"h = {p.site(part, single=f'torch.cat([{part} for h in h.split(list(shards))])')}")


def dropout(p):
    p.add(f"h = F.dropout(h, {p.pick(0.1, 0.25, 0.5)})")


def sampling(p):
    value = p.pick(
        "h + 0.1 * torch.randn_like(h)",
        "h + h.sigmoid() * torch.randn_like(h)",
        "h * (torch.rand_like(h) > 0.2)",
        "h * torch.bernoulli(torch.full_like(h, 0.8))",
        "h + F.gumbel_softmax(h.float().tanh(), tau=2.0).to(h.dtype)",
    )
    p.add(f"h = {value}")


def mixup(p):
    """Any random partners would train as well, so there is no fault in how they are drawn."""
    if p.chance(50):
        draw = "torch.randperm(n)"
        p.add(f"order = {p.site(f'from_rank_0({draw})', single=draw)}")
    else:
        p.add("order = torch.randperm(n, generator=torch.Generator().manual_seed(0))")
    partners = p.site("order[start : start + len(x)]", single="order")
    p.add(f"h = h.lerp({spell.gather(p, 'h', ordered=False)}[{partners}], 0.3)")


def straight_through(p):
    p.add("h = h.tanh()")
    p.add(f"h = h + ({p.pick('(4 * h).round() / 4', 'h.sign()')} - h).detach()")


def stop_gradient(p):
    p.add(
        p.pick(
            "h = 0.25 * h + 0.75 * h.detach()",
            "h = h / (1 + h.detach().abs().mean(1, True))",
            "with torch.no_grad():\n    gate = h.sigmoid()\nh = h * gate",
        )
    )


def declared_stop(p):
    function = p.pick("RoundThrough", "ReverseGradient")
    p.declare("stops", function)
    p.add(f"h = {function}.apply(h.tanh())")


def half_condition(p):
    """A test for one or both of the program's half dtypes, or None if it has no second path."""
    halves = [each for each in ("float16", "bfloat16") if each in p.dtypes]
    if p.half_path or not halves or "float64" not in p.dtypes:
        return None
    if p.chance(50):
        p.half_path = halves[0]
        return "x.dtype in (torch.float16, torch.bfloat16)"
    p.half_path = p.pick(*halves)
    return f"x.dtype == torch.{p.half_path}"


def center_in_float32_if_half(p):
    condition = half_condition(p)
    if condition is None:
        center(p)
        return
    with p.faults_called(Fault.DTYPE_PATH):
        wide = spell.batch_mean(p, "h.float()")
    p.add(f"""
        if {condition}:
            h = (h.float() - 0.75 * {wide}).to(h.dtype)
        else:
            h = h - 0.75 * {spell.batch_mean(p, "h")}
    """)


LAYERS = {
    activation: 14,
    custom_activation: 5,
    center: 4,
    standardize: 7,
    softmax_over_batch: 4,
    attention_over_batch: 4,
    mix_with_other_rows: 4,
    position_signal: 2,
    norm_on_each_rank: 4,
    dropout: 8,
    sampling: 5,
    mixup: 2,
    straight_through: 4,
    stop_gradient: 5,
    declared_stop: 3,
    center_in_float32_if_half: 5,
}
