"""The ways to write what spans ranks, each with the ways to get it wrong.

An argument is source text that a method call can follow, such as `h` or `(h - k)`.
"""

from programs.draft import Fault

_GATHERS = ("gather", "gather", "GatherAndScatter.apply", "library_gather", "gather_by_total")
_NARROW = {"float16": "half", "bfloat16": "bfloat16"}


def _gathered(p, function, rows):
    return f"padded({function}, {rows}, counts)" if p.uneven else f"{function}({rows})"


def gather(p, rows, whole_loss=False, ordered=True):
    """All ranks' rows. `whole_loss` promises that every rank makes the same term of them.

    Where rows are then picked at random, another order would train as well, and is no fault.
    """

    def call(function, precision=p.precision):
        if precision is None:
            return _gathered(p, function, rows)
        return _gathered(p, function, f"{rows}.{_NARROW[precision]}()") + f".to({rows}.dtype)"

    right = "gather_for_whole_loss" if whole_loss and p.chance(50) else p.pick(*_GATHERS)
    may_narrow = p.precision is None and not p.autocast and "float64" in p.dtypes
    return p.site(
        call(right),
        (Fault.CUT, call("plain_gather")),
        (Fault.CUT, call("spliced_gather")),
        (Fault.UNSUMMED_GRADIENT, call("gather_own_gradient")),
        not whole_loss and (Fault.UNSUMMED_GRADIENT, call("gather_for_whole_loss")),
        ordered and (Fault.ORDER, f"{call(right)}.roll(-start, 0)"),
        may_narrow and (Fault.NARROWING, call(right, p.pick(*_NARROW))),
        single=rows,
    )


def gather_constant(p, rows, *wrong, function="plain_gather", single=None):
    """For rows that carry no gradient."""
    return p.site(_gathered(p, function, rows), *wrong, single=single or rows)


def gather_stopped(p, rows):
    p.declare("stops", "concat_all_gather")
    return gather_constant(p, rows, function="concat_all_gather", single=f"{rows}.detach()")


def total(p, value):
    function = p.pick("total", "total", "total_by_gather", "dist.nn.all_reduce")
    return p.site(
        f"{function}({value})",
        (Fault.NO_REDUCTION, f"({value})"),
        (Fault.NO_REDUCTION, f"({value} * world)"),
        (Fault.UNSUMMED_GRADIENT, f"total_of_own_gradient({value})"),
        (Fault.CUT, f"(plain_total({value}) + 0 * {value})"),
        (Fault.FACTOR, f"({function}({value}) / world)"),
        single=f"({value})" if " / " in value else value,
    )


def total_constant(p, value, fault=Fault.NO_REDUCTION):
    """For a value that carries no gradient."""
    return p.site(f"plain_total({value})", (fault, f"({value})"), single=f"({value})")


def count(p):
    return p.site(
        "n",
        (Fault.COUNT, "(n + world - 1)"),
        (Fault.COUNT, "(world * max(len(x), 1))") if p.uneven else (Fault.COUNT, "len(x)"),
    )


def start(p):
    return p.site(
        "start",
        (Fault.OFFSET, "0"),
        (Fault.OFFSET, "min(rank, start)"),
        p.uneven and (Fault.OFFSET, "min(rank * len(x), n - len(x))"),
        not p.uneven and (Fault.OFFSET, "(world - 1 - rank) * len(x)"),
        not p.uneven and (Fault.LARGE, "rank % 8 * len(x)"),
        single="0",
    )


def own_rows(p):
    """Where this rank's rows lie among all rows."""
    return p.site(f"{start(p)} + torch.arange(len(x))", single="torch.arange(len(x))")


def batch_mean(p, rows):
    """Over all ranks' rows. Every rank holds it."""
    if not p.uneven and p.chance(50):
        return p.site(total(p, f"{rows}.mean(0) / world"), single=f"{rows}.mean(0)")
    return p.site(
        f"({total(p, f'{rows}.sum(0)')} / {count(p)})",
        (Fault.NO_REDUCTION, f"{rows}.mean(0)"),
        p.uneven and (Fault.MEAN_OF_MEANS, f"total({rows}.mean(0) / world)"),
    )


def constant_mean(p, rows, fault=Fault.NO_REDUCTION):
    """As batch_mean, for rows that carry no gradient."""
    return p.site(
        f"(plain_total({rows}.sum(0)) / {count(p)})",
        (fault, f"{rows}.mean(0)"),
        p.uneven and (Fault.MEAN_OF_MEANS, f"plain_total({rows}.mean(0) / world)"),
        single=f"({rows}.sum(0) / n)",
    )


def for_ddp(p, share):
    """A term whose sum over ranks is the loss, made into one whose mean is."""
    return p.site(f"{share} * world", (Fault.FACTOR, share), single=share)


def mean_loss(p, losses):
    """Of one loss for each row."""
    if p.chance(20):
        return f"{total(p, f'{losses}.sum()')} / {count(p)}"
    if not p.uneven and p.chance(75):
        return p.site(f"{losses}.mean()", (Fault.FACTOR, f"{losses}.sum() / n"))
    return p.site(
        for_ddp(p, f"{losses}.sum() / {count(p)}"),
        p.uneven and (Fault.MEAN_OF_MEANS, f"{losses}.mean()"),
    )
