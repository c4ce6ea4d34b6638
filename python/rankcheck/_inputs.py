"""The kinds of input that a subject without a family can take."""

from __future__ import annotations

import functools
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ParamSpec

from rankcheck import _mistakes
from rankcheck._errors import UsageError

Option = bool | int | float | str | None
Extent = int | str
LARGEST_NUMBER = 2**31 - 1
_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True)
class Domain:
    """The values in ``listed``, or else those from ``low`` to ``high``."""

    listed: tuple[Option, ...] = ()
    low: float = 0
    high: float = 0


@dataclass(frozen=True)
class Input:
    kind: str
    dims: tuple[Extent, ...] = ()
    unit: bool = False
    grad: bool = False
    domain: Domain | None = None
    classes: Extent = 0
    pad: int | None = None
    objects: Mapping[Option, object] = field(default_factory=dict)  # Choices, by their labels.
    factory: Callable[..., Any] | None = None
    ddp_options: Mapping[str, Any] = field(default_factory=dict)
    layout: str = ""
    partial: str = ""
    order: str = ""
    ignore: int | None = None
    parallelize: Callable[..., Any] | None = None
    layouts: Mapping[str, Input] = field(default_factory=dict)
    problem: str = ""  # If set, it is a mistake, which the subject that takes it reports.

    def words(self) -> list[str]:
        """Among them are the names of its dims."""
        return re.findall(r"\w+", f"{self.layout} {self.dims} {self.classes}")


def _keeping_mistakes(kind: Callable[_Arguments, Input]) -> Callable[_Arguments, Input]:
    @functools.wraps(kind)
    def make(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Input:
        try:
            return kind(*arguments, **keywords)
        except Exception as error:
            if not _mistakes.are_kept():
                raise
            return Input(kind.__name__, problem=_mistakes.problem_of(error))

    return make


def is_whole(value: object) -> bool:
    return (
        isinstance(value, numbers.Integral)
        and not isinstance(value, bool)
        and abs(int(value)) <= LARGEST_NUMBER
    )


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def as_option(value: Any) -> Option:
    """Return what a case file can hold: the value itself, or a label for it."""
    if value is None or isinstance(value, bool) or type(value) is str:
        return value
    if is_number(value):
        return int(value) if is_whole(value) else float(value)
    return str(getattr(value, "__name__", value))


def as_flag(keyword: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{keyword} is {value!r}; write {keyword}=True or {keyword}=False")
    return value


def _extent(call: str, value: Any, example: str) -> Extent:
    if isinstance(value, str) and value.isidentifier():
        return value
    if is_whole(value) and value >= 1:
        return int(value)
    raise UsageError(
        f"{call}() is given {value!r}; write a name or a size of 1 or more, as in {example}"
    )


@_keeping_mistakes
def rows(*dims: Extent, unit: bool = False, grad: bool = True) -> Input:
    """A tensor that is split over the ranks. ``dims`` follow the row axis.

    With ``unit``, it is normalised along its last dim, and only tangent gradients are compared.
    """
    extents = tuple(_extent("rows", dim, 'rows("d") or rows(3, "d")') for dim in dims)
    return Input("rows", extents, unit=as_flag("unit", unit), grad=as_flag("grad", grad))


@_keeping_mistakes
def shared(
    *dims: Extent, low: float | None = None, high: float | None = None, grad: bool = True
) -> Input:
    """A tensor that is the same on all ranks, as a parameter is.

    Without bounds, a scalar lies between 0.5 and 2, and a tensor with dims is Gaussian.
    """
    extents = tuple(
        _extent("shared", dim, 'shared("d") or shared(low=1, high=100)') for dim in dims
    )
    domain = None
    if low is not None or high is not None:
        if low is None or high is None or not (is_number(low) and is_number(high)):
            raise UsageError(
                f"shared() is given low={low!r}, high={high!r}; "
                "write a number for both, as in shared(low=1, high=100)"
            )
        domain = Domain(low=float(low), high=float(high))
    return Input("shared", extents, grad=as_flag("grad", grad), domain=domain)


@_keeping_mistakes
def labels(classes: Extent) -> Input:
    """One integer a row, below ``classes``, that means the same on every rank."""
    return Input("labels", classes=_extent("labels", classes, "labels(10)"))


@_keeping_mistakes
def tokens(
    length: Extent, vocabulary: Extent, pad: int | None = None, *, ignore: int | None = None
) -> Input:
    """A sequence of integers a row.

    With ``pad``, rows end in a varying amount of that token. With ``ignore``, a varying share of
    all tokens has that value, and sometimes a whole row or rank does.
    """
    example = 'tokens("length", 1000, pad=0)'
    if pad is not None and not is_whole(pad):
        raise UsageError(f"tokens() is given pad={pad!r}; write a token's id, as in {example}")
    return Input(
        "tokens",
        (_extent("tokens", length, example),),
        classes=_extent("tokens", vocabulary, example),
        pad=None if pad is None else int(pad),
        ignore=_ignored("tokens", ignore),
    )


def _ignored(call: str, value: Any) -> int | None:
    if value is not None and not is_whole(value):
        raise UsageError(f"{call}() is given ignore={value!r}; write a number, as in ignore=-100")
    return None if value is None else int(value)


def _text(call: str, keyword: str, value: object, example: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{call}() is given {value!r:.80} for its {keyword}; write {example}")
    return value


@_keeping_mistakes
def tensor(
    layout: str,
    grad: bool = True,
    partial: str | Sequence[str] | None = None,
    order: str | None = None,
) -> Input:
    """A tensor on a mesh. The layout has a name or a size for each dim, as in ``"n/dp h/tp 3"``.

    Along the axes in ``partial``, an output or an input's gradient is the sum of the ranks'.
    """
    example = 'one string, as in tensor("n h/tp")'
    if isinstance(partial, list | tuple):
        partial = ",".join(map(str, partial))
    return Input(
        "tensor",
        layout=_text("tensor", "layout", layout, example),
        grad=as_flag("grad", grad),
        partial=_text("tensor", "partial", "" if partial is None else partial, 'partial="tp"'),
        order=_text("tensor", "order", "" if order is None else order, 'order="zigzag"'),
    )


@_keeping_mistakes
def integers(
    layout: str, below: Extent, ignore: int | None = None, order: str | None = None
) -> Input:
    """Whole numbers under a number or a dim's size. A varying share has the value ``ignore``."""
    example = 'integers("n/dp s", below="v")'
    return Input(
        "integers",
        layout=_text("integers", "layout", layout, example),
        classes=_extent("integers", below, example),
        ignore=_ignored("integers", ignore),
        order=_text("integers", "order", "" if order is None else order, 'order="zigzag"'),
    )


def as_layouts(value: object) -> dict[str, Input]:
    """A layout's text stands for a tensor with that."""
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(glob, str) for glob in value):
        raise UsageError(f'layouts is {value!r:.80}; write layouts={{"up.weight": "h/tp d"}}')
    made = {glob: each if isinstance(each, Input) else tensor(each) for glob, each in value.items()}
    for glob, each in made.items():
        if each.problem or each.kind != "tensor":
            problem = each.problem or 'write a layout, as in "h/tp d", or tensor(...)'
            raise UsageError(f'layouts["{glob}"]: {problem}')
    return made


@_keeping_mistakes
def choice(*values: object) -> Input:
    """A plain argument that takes one of these values. List the simplest first."""
    if not values or (len(values) == 1 and isinstance(values[0], list | range)):
        raise UsageError("choice() takes its values one by one, as in choice(1, 2, 4)")
    options = tuple(as_option(value) for value in values)
    objects: dict[Option, object] = {
        label: value for label, value in zip(options, values, strict=True) if isinstance(label, str)
    }
    if any(
        objects.get(label, value) != value for label, value in zip(options, values, strict=True)
    ):
        raise UsageError("choice() is given different values with one name; pass strings instead")
    return Input("choice", domain=Domain(listed=options), objects=objects)


@_keeping_mistakes
def module(
    factory: Callable[..., Any],
    *,
    parallelize: Callable[..., Any] | None = None,
    layouts: Mapping[str, str | Input] | None = None,
    **ddp_options: Any,
) -> Input:
    """The model that ``factory`` returns, inside DistributedDataParallel on the ranks.

    The factory may name dims, options and ``mesh`` as parameters. ``ddp_options`` go to the
    wrapper. There is none with ``parallelize(model, mesh)``, which returns the model to use, or
    with ``layouts``, which says by glob how the factory's parameters are split.
    """
    if not callable(factory) or (hasattr(factory, "state_dict") and not isinstance(factory, type)):
        raise UsageError(
            "module() takes a function that builds the model, "
            "as in module(lambda d: nn.Linear(d, 4))"
        )
    if parallelize is not None and not callable(parallelize):
        raise UsageError("parallelize takes a function of (model, mesh) that returns the model")
    if parallelize is not None and layouts is not None:
        raise UsageError(
            "module() has both parallelize and layouts; use the first for DTensors, and the "
            "second for plain shards"
        )
    if ddp_options and (parallelize is not None or layouts is not None):
        raise UsageError(f"module() is given {', '.join(ddp_options)} for DDP, but uses none here")
    return Input(
        "module",
        factory=factory,
        ddp_options=ddp_options,
        parallelize=parallelize,
        layouts=as_layouts(layouts),
    )
