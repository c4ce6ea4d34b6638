"""The terms that compare a row with other ranks' rows. Each returns the term's source."""

from programs import spellings as spell
from programs.draft import Fault
from programs.encoders import keys


def _views(p):
    """Makes `a` and `b`, and returns the scale of their products."""
    keys(p)
    p.add("a, b = F.normalize(h, eps=0.1), F.normalize(k, eps=0.1)")
    kind = p.pick("number", "number", "input", "parameter")
    if kind == "input":
        return p.input("scale", "shared(low=1, high=20)")
    if kind == "parameter":
        return p.parameter("log_scale", "nn.Parameter(torch.tensor(1.0))") + ".exp()"
    scale = p.pick(2, 5, 10)
    return p.site(f"{scale}", (Fault.FORMULA, f"{scale + 1}"))


def info_nce(p):
    scale = _views(p)
    p.add(f"""
        own = {spell.own_rows(p)}
        losses = F.cross_entropy({scale} * a @ {spell.gather(p, "b")}.T, own, reduction="none")
    """)
    if p.chance(50):
        back = f"{scale} * b @ {spell.gather(p, 'a')}.T"
        p.add(f'losses = (losses + F.cross_entropy({back}, own, reduction="none")) / 2')
    return spell.mean_loss(p, "losses")


def info_nce_on_every_rank(p):
    scale = _views(p)
    p.add(f"all_a = {spell.gather(p, 'a', whole_loss=True)}")
    p.add(f"all_b = {spell.gather(p, 'b', whole_loss=True)}")
    return f"F.cross_entropy({scale} * all_a @ all_b.T, torch.arange(n))"


def info_nce_in_blocks(p):
    scale, size = _views(p), p.pick(2, 2, 32)
    fault = Fault.OFFSET if size == 2 else Fault.LARGE
    first = p.site(spell.start(p), (fault, "(0 if i else start)"))
    p.add(f"""
        every, parts = {spell.gather(p, "b")}, []
        for i, block in enumerate(a.split({size})):
            own = {first} + {size} * i + torch.arange(len(block))
            parts.append(F.cross_entropy({scale} * block @ every.T, own, reduction="none"))
    """)
    return spell.mean_loss(p, "torch.cat(parts)")


def sigmoid_pairs(p):
    scale = _views(p)
    if p.uneven or p.precision or p.chance(40):
        p.add(f"""
            signs = 2 * F.one_hot({spell.own_rows(p)}, n) - 1
            losses = -F.logsigmoid(signs * ({scale} * a @ {spell.gather(p, "b")}.T - 1)).mean(1)
        """)
        return spell.mean_loss(p, "losses")
    hops = p.site("world - 1", (Fault.COUNT, "min(world - 1, 1)"), single="0")
    passed = p.site(
        "Shift.apply(b, -1)",
        (Fault.CUT, "plain_shift(b)"),
        (Fault.BACKWARD, "Shift.apply(b, 1)"),
        single="b",
    )
    p.add(f"""
        signs = 2 * torch.eye(len(a), dtype=a.dtype) - 1
        losses = -F.logsigmoid(signs * ({scale} * a @ b.T - 1)).sum(1) / n
        for _ in range({hops}):
            b = {passed}
            losses = losses + F.softplus({scale} * a @ b.T - 1, threshold=50).sum(1) / n
    """)
    return spell.mean_loss(p, "losses")


def supervised(p):
    scale = _views(p)
    p.input("label", "labels(3)")
    repeated = not p.uneven and (Fault.NO_REDUCTION, "label.repeat(world)")
    p.add(f"""
        same = label[:, None] == {spell.gather_constant(p, "label", repeated)}
        log_p = ({scale} * a @ {spell.gather(p, "b")}.T).log_softmax(1)
        losses = -(log_p * same).sum(1) / same.sum(1)
    """)
    return spell.mean_loss(p, "losses")


def hardest_negative(p):
    _views(p)
    p.add(f"""
        others = a @ {spell.gather(p, "b")}.T - 4 * F.one_hot({spell.own_rows(p)}, n)
        losses = F.relu(1 + others.amax(1) - (a * b).sum(1))
    """)
    return spell.mean_loss(p, "losses")


def _positive_first(p, scale, negatives):
    p.add(f"logits = {scale} * torch.cat([(a * b).sum(1, True), a @ {negatives}.T], 1)")
    return spell.mean_loss(p, "(-logits.log_softmax(1)[:, 0])")


def sampled_negatives(p):
    scale = _views(p)
    draw = "torch.randint(n, (4,))"
    p.add(f"picked = {p.site(f'from_rank_0({draw})', single=draw)}")
    return _positive_first(p, scale, f"{spell.gather(p, 'b', ordered=False)}[picked]")


def stopped_keys(p):
    scale = _views(p)
    p.add(f"logits = {scale} * a @ {spell.gather_stopped(p, 'b')}.T")
    p.add(f'losses = F.cross_entropy(logits, {spell.own_rows(p)}, reduction="none")')
    return spell.mean_loss(p, "losses")


def queue_of_keys(p):
    scale, size = _views(p), p.pick(6, 16)
    queue = p.buffer("queue", f"F.normalize(torch.randn({size}, d))")
    p.add("b = b.detach()")
    term = _positive_first(p, scale, f"{queue}.to(a.dtype)")
    fresh = spell.gather_constant(p, "b", (Fault.BUFFER, "b"))
    p.add(f"{queue} = torch.cat([{fresh}.to({queue}.dtype), {queue}])[:{size}]")
    return term


TERMS = {
    info_nce: 9,
    info_nce_on_every_rank: 5,
    info_nce_in_blocks: 3,
    sigmoid_pairs: 6,
    supervised: 3,
    hardest_negative: 3,
    sampled_negatives: 2,
    stopped_keys: 3,
    queue_of_keys: 5,
}
