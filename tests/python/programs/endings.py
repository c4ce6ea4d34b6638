"""The pieces that return the loss. Each takes the terms' names, which are variables by now."""

from programs import spellings as spell
from programs.draft import Fault
from programs.layers import half_condition


def _add_up(p, names):
    weighted = [names[0], *(f"{p.pick(0.5, 2, 0.25)} * {name}" for name in names[1:])]
    p.add(f"loss = {' + '.join(weighted)}")
    if "weight" in p.inputs and p.chance(40):
        decay = "0.1 * weight.square().mean()"
        p.add(f"loss = loss + {p.site(decay, (Fault.FACTOR, f'{decay} / world'))}")
    if p.chance(15) and (condition := half_condition(p)):
        wrong = (Fault.DTYPE_PATH, p.pick("1.03 * loss.float()", "loss.float() / world"))
        p.add(f"if {condition}:\n    loss = {p.site('loss.float()', wrong)}")


def scalar(p, names):
    _add_up(p, names)
    p.add(f"return {p.site('loss', (Fault.FACTOR, p.pick('loss * world', 'loss / world')))}")


def separate_terms(p, names):
    if len(names) > 1 and p.chance(30):
        p.add(f"return {', '.join(names)}")
    else:
        p.add("return {" + ", ".join(f'"{name}": {name}' for name in names) + "}")


def loss_and_metrics(p, names):
    _add_up(p, names)
    name, rows = p.pick(
        ("active", "(h > 0.1).to(h.dtype).mean(1)"),
        ("size", "h.detach().abs().mean(1)"),
        ("first_wins", "(h.argmax(1) == 0).float()"),
    )
    with p.faults_called(Fault.METRIC):
        if p.chance(50):
            metric = spell.constant_mean(p, rows)
        else:
            metric = spell.for_ddp(p, f"{rows}.sum() / {spell.count(p)}")
    logged = [f'"{each}": {each}{p.pick(".detach()", ".item()", "")}' for each in names]
    entries = ['"loss": loss', *logged[: p.pick(0, 1, 3)], f'"{name}": {metric}']
    p.add("return {" + ", ".join(entries) + "}")


def own_backward(p, names):
    p.keywords["backward"] = True
    _add_up(p, names)
    others = [kind for name, kind in p.inputs.items() if name != "net"]
    only_net_learns = "net" in p.inputs and not any(
        text.startswith(("rows", "shared", "self.")) and "grad=False" not in text
        for text in [*others, *p.members.values()]
    )
    if only_net_learns and "float32" in p.dtypes:
        p.dtypes = tuple(each for each in p.dtypes if each in ("float64", "float32"))
        unscale = "scaler.unscale_(torch.optim.SGD(net.parameters(), 0.1))"
        p.add(f"""
            scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
            scaler.scale(loss).backward()
            {p.site(unscale, (Fault.BACKWARD, ""))}
        """)
    else:
        p.add(f"{p.site('loss', (Fault.FACTOR, '(loss / world)'))}.backward()")
    p.add("return loss.detach()")


ENDINGS = {scalar: 9, separate_terms: 3, loss_and_metrics: 5, own_backward: 3}
