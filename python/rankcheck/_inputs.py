"""The kinds of input that a subject without a family can take."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping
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
    problem: str = ""  # If set, it is a mistake, which the subject that takes it reports.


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
def tokens(length: Extent, vocabulary: Extent, pad: int | None = None) -> Input:
    """A sequence of integers a row. With ``pad``, rows end in a varying amount of that token."""
    example = 'tokens("length", 1000, pad=0)'
    if pad is not None and not is_whole(pad):
        raise UsageError(f"tokens() is given pad={pad!r}; write a token's id, as in {example}")
    return Input(
        "tokens",
        (_extent("tokens", length, example),),
        classes=_extent("tokens", vocabulary, example),
        pad=None if pad is None else int(pad),
    )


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
def module(factory: Callable[..., Any], **ddp_options: Any) -> Input:
    """The model that ``factory`` returns, inside DistributedDataParallel on the ranks.

    The factory may name dims and options as parameters. ``ddp_options`` go to the wrapper.
    """
    if not callable(factory) or (hasattr(factory, "state_dict") and not isinstance(factory, type)):
        raise UsageError(
            "module() takes a function that builds the model, "
            "as in module(lambda d: nn.Linear(d, 4))"
        )
    return Input("module", factory=factory, ddp_options=ddp_options)
