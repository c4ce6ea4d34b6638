"""Draws a pair: a correct program, and a twin that differs from it at one site."""

from dataclasses import dataclass
from random import Random

from programs import contrastive, encoders, endings, layers, source, state, terms
from programs.draft import ALL_DTYPES, Draft, Fault

# With reference=False, any other change would only give another loss that depends on the sharding.
_NEED_NO_REFERENCE = {
    *(Fault.CUT, Fault.UNSUMMED_GRADIENT, Fault.BACKWARD),
    *(Fault.BUFFER, Fault.NO_DDP, Fault.COLLECTIVE),
}
# Nearly every program has a site for these, so at equal weights they would crowd out the rest.
_WEIGHTS = {Fault.FACTOR: 2, Fault.COUNT: 1, Fault.ORDER: 2, Fault.NARROWING: 1, Fault.LARGE: 2}
_WEIGHTS |= {Fault.BUFFER: 12, Fault.LATE: 12, Fault.DTYPE_PATH: 16, Fault.COLLECTIVE: 12}
_USUAL_WEIGHT = 4


@dataclass(frozen=True)
class Pair:
    number: int
    correct: source.Program
    twin: source.Program
    single: source.Program  # The same loss on one device, with no collective in it.
    fault: Fault
    change: str
    pieces: tuple[str, ...]
    has_half_path: bool
    finest_dtype: str  # The most precise one in which the fault can show.


def draw(seed, number):
    random = Random(f"{seed}/{number}")
    while True:
        p = Draft(random)
        pieces = _write(p)
        has_reference = p.chance(25)
        if options := _faults(p, has_reference):
            break
    faults = [fault for fault in Fault if fault in options]
    (fault,) = random.choices(faults, [_WEIGHTS.get(each, _USUAL_WEIGHT) for each in faults])
    site, wrong = random.choice(options[fault])

    def right(at):
        return p.sites[at].right

    single = source.single_device(p, f"single_{number}")
    reference = single if has_reference else None
    return Pair(
        number,
        correct=source.distributed(p, f"correct_{number}", right, reference),
        twin=source.distributed(
            p, f"twin_{number}", lambda at: wrong if at == site else right(at), reference
        ),
        single=single,
        fault=fault,
        change=f"`{p.fill(wrong, right)}` for `{p.fill(right(site), right)}`",
        pieces=pieces,
        has_half_path=p.half_path is not None,
        finest_dtype=_finest_dtype(p, fault),
    )


def _write(p):
    """Fills the draft, and returns the names of its pieces."""
    p.uneven = p.chance(40)
    p.empty = p.uneven and p.chance(30)
    p.dtypes = p.pick(*[ALL_DTYPES] * 14, *[ALL_DTYPES[:2]] * 4, ("float32",), ("bfloat16",))
    cast = p.pick(*[None] * 12, "float", "float", "float", "autocast", "autocast", "precision")
    if cast == "autocast":
        p.autocast, p.dtypes = True, p.pick(ALL_DTYPES[:2], ("float32",))
    if cast == "precision":
        p.precision, p.dtypes = p.pick("bfloat16", "float16"), ALL_DTYPES[:2]
    if p.chance(70):
        p.keywords["dims"] = {"d": p.pick((2, 8), (3, 16), [3, 4, 8])}

    encoder = p.pick(*(encoders.WITH_WEIGHTS if p.autocast else encoders.ENCODERS))
    stack = _some(p, layers.LAYERS | state.LAYERS, p.pick(0, 1, 1, 2, 2, 3))
    if layers.norm_on_each_rank in stack:
        p.empty = False
    heads = _some(p, terms.TERMS | contrastive.TERMS, p.pick(1, 1, 1, 2, 2, 3))
    if p.precision and contrastive.info_nce not in heads:
        heads[0] = contrastive.info_nce  # So that there is a gather to narrow.
    (ending,) = _some(p, endings.ENDINGS, 1)
    for piece in (encoder, *stack):
        piece(p)
    if cast == "float":
        p.add("h = h.float()")
    for head in heads:
        p.add(f"{head.__name__} = {head(p)}")
    ending(p, [head.__name__ for head in heads])
    return tuple(piece.__name__ for piece in (encoder, *stack, *heads, ending))


def _some(p, weights, count):
    """Without repeats, since a piece's members have fixed names."""
    left, drawn = dict(weights), []
    for _ in range(count):
        drawn += p.random.choices(list(left), list(left.values()))
        del left[drawn[-1]]
    return drawn


def _faults(p, has_reference):
    """For each fault that the declaration forbids, its sites and their wrong texts."""
    options = {}
    for site in dict.fromkeys(p.sites_in("\n".join(p.lines))):
        for fault, text in p.sites[site].wrong:
            options.setdefault(fault, []).append((site, text))
    if p.half_path not in p.dtypes:
        options.pop(Fault.DTYPE_PATH, None)
    if not has_reference:
        options.pop(Fault.FORMULA, None)
        if p.per_rank:
            return {fault: each for fault, each in options.items() if fault in _NEED_NO_REFERENCE}
    return options


def _finest_dtype(p, fault):
    if fault is Fault.DTYPE_PATH:
        return p.half_path
    if p.autocast and "float64" not in p.dtypes:
        return "bfloat16"
    return p.precision or p.dtypes[0]
