"""The pieces that make a term of the loss from `h`. Each returns the term's source."""

from programs import spellings as spell
from programs.draft import Fault
from programs.encoders import keys


def _targets(p):
    p.input("t", "rows(grad=False)")
    return "t.tanh().to(h.dtype)"


def _logits(p):
    p.input("label", "labels(3)")
    if p.chance(50):
        weight = p.input("classes", 'shared(3, "d")')
    else:
        weight = p.parameter("prototypes", "nn.Parameter(torch.randn(3, d))")
    p.add(f"logits = h @ {weight}.to(h.dtype).T / h.shape[1] ** 0.5")


def regression(p):
    function = p.pick("F.mse_loss", "F.smooth_l1_loss", "F.l1_loss")
    p.add(f'errors = {function}(h.mean(1), {_targets(p)}, reduction="none")')
    if p.chance(30):
        return f"({spell.batch_mean(p, 'errors')} + 0.01).sqrt()"
    return spell.mean_loss(p, "errors")


def classification(p):
    _logits(p)
    smoothing = p.site("0.1", (Fault.FORMULA, "0.0"))
    p.add(f'losses = F.cross_entropy(logits, label, reduction="none", label_smoothing={smoothing})')
    return spell.mean_loss(p, "losses")


def balanced_classes(p):
    _logits(p)
    p.add(f"""
        in_class = {spell.total_constant(p, "F.one_hot(label, 3).sum(0)")}
        losses = F.cross_entropy(logits, label, reduction="none") / in_class[label]
    """)
    return spell.for_ddp(p, "losses.sum()")


def masked_mean(p):
    p.input("label", "labels(3)")
    p.add("kept = label > 0\nlosses = (h.tanh() - 0.3).square().mean(1) * kept")
    everywhere = "plain_total(kept.sum())"
    number = p.site(
        everywhere,
        (Fault.MEAN_OF_MEANS, "(world * kept.sum())"),
        (Fault.COUNT, "plain_total(kept.sum().clamp(min=1))"),
        (Fault.COLLECTIVE, f"({everywhere} if kept.any() else kept.sum())"),
        single="kept.sum()",
    )
    return spell.for_ddp(p, f"losses.sum() / {number}.clamp(min=1)")


def token_loss(p):
    p.input("words", "tokens(4, 5, pad=0)")
    p.input("table", 'shared(5, "d")')
    p.add("""
        vectors = table.to(h.dtype).tanh()
        logits = (vectors[words.roll(1, 1)] * h[:, None]) @ vectors.T
        losses = F.cross_entropy(logits.flatten(0, 1), words.flatten(), reduction="none")
        real = words.flatten() != 0
    """)
    number = p.site(
        "plain_total(real.sum())",
        (Fault.MEAN_OF_MEANS, "(world * real.sum())"),
        (Fault.FORMULA, "(4 * n)"),
        single="real.sum()",
    )
    return spell.for_ddp(p, f"(losses * real).sum() / {number}")


def variance(p):
    p.add(f"spread = h - {spell.batch_mean(p, 'h')}")
    p.add(f"std = ({spell.batch_mean(p, 'spread.square()')} + 0.01).sqrt()")
    return p.pick("F.relu(2 - std).mean()", "(std - 1).square().mean()")


def covariance(p):
    p.add(f"spread = h.tanh() - {spell.batch_mean(p, 'h.tanh()')}")
    p.add(f"cov = {spell.total(p, '(spread.T @ spread)')} / {spell.count(p)}")
    return "(cov - torch.eye(len(cov), dtype=cov.dtype)).square().mean()"


def entropy_of_mean(p):
    _logits(p)
    p.add(f"usage = {spell.batch_mean(p, 'logits.softmax(1)')}")
    return "(usage * (usage + 0.01).log()).sum()"


def load_balance(p):
    _logits(p)
    p.add("chosen = F.one_hot(logits.argmax(1), 3).to(h.dtype)")
    p.add(f"load = {spell.constant_mean(p, 'chosen')}")
    return spell.mean_loss(p, "(logits.softmax(1) * load).sum(1)")


def dice(p):
    p.add(f"found, wanted = h.mean(1).sigmoid(), {_targets(p)}.abs()")
    overlap = spell.total(p, "(found * wanted).sum()")
    return f"1 - (2 * {overlap} + 1) / ({spell.total(p, '(found + wanted).sum()')} + 1)"


def log_partition(p):
    p.add("energy = h.mean(1, True)")
    local = not p.empty and (Fault.NO_REDUCTION, "energy.detach().amax(0)")
    p.add(f"top = {p.site('column_max(energy)', local, single='energy.detach().amax(0)')}")
    return f"{spell.total(p, '(energy - top).exp().sum()')}.log() + top.sum()"


def extreme(p):
    reduce = p.pick("amax(0)", "amin(0)", "logsumexp(0)", "sort(0).values[n // 2]")
    return f"{spell.gather(p, 'h', whole_loss=True)}.{reduce}.tanh().square().mean()"


def policy_gradient(p):
    p.add(f"reward = {_targets(p)}")
    if p.chance(50):
        p.add(f"baseline = {spell.constant_mean(p, 'reward')}")
    else:
        own = p.pick("reward.sum().item()", "np.array(reward.tolist(), dtype=np.float32).sum()")
        every = p.site(
            f"gather_objects({own})", (Fault.NO_REDUCTION, f"[{own}]"), single=f"[{own}]"
        )
        p.add(f"baseline = float(sum({every})) / {spell.count(p)}")
    _logits(p)
    sampled = not p.empty and p.chance(50)
    action = "torch.multinomial(logits.float().softmax(1), 1)" if sampled else "label[:, None]"
    p.add(f"chosen = logits.log_softmax(1).gather(1, {action})[:, 0]")
    return spell.mean_loss(p, "((0.5 * baseline - reward) * chosen)")


def siamese(p):
    keys(p)
    p.add("""
        a, b = F.normalize(h, eps=0.1), F.normalize(k, eps=0.1)
        losses = -(a.tanh() * b.detach()).sum(1) - (b.tanh() * a.detach()).sum(1)
    """)
    return spell.mean_loss(p, "losses")


def swapped_assignment(p):
    _logits(p)
    p.declare("stops", "sinkhorn")
    p.add(f"""
        @torch.no_grad()
        def sinkhorn(scores):
            plan = scores.tanh().exp()
            for _ in range(2):
                plan = plan / {spell.total_constant(p, "plan.sum(0)")}
                plan = plan / plan.sum(1, True)
            return plan
        losses = -(sinkhorn(logits) * (2 * logits).log_softmax(1)).sum(1)
    """)
    return spell.mean_loss(p, "losses")


TERMS = {
    regression: 5,
    classification: 5,
    balanced_classes: 3,
    masked_mean: 5,
    token_loss: 4,
    variance: 4,
    covariance: 4,
    entropy_of_mean: 3,
    load_balance: 3,
    dice: 3,
    log_partition: 3,
    extreme: 3,
    policy_gradient: 5,
    siamese: 5,
    swapped_assignment: 2,
}
