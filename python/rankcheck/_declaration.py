"""The decorator, and the record of what it has declared."""

from __future__ import annotations

import difflib
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from rankcheck import _keywords
from rankcheck._errors import UsageError
from rankcheck._home import Home
from rankcheck._inputs import Domain, Input, as_flag, as_option, is_whole
from rankcheck._places import Place, line_of

_Decorated = TypeVar("_Decorated", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declared:
    """One subject, in the terms of the engine's Declaration."""

    family: str
    inputs: dict[str, Input]
    reference: Callable[..., Any] | None
    backward: bool
    uneven: bool
    empty: bool
    groups: bool
    strided: bool
    min_rows: int
    world_sizes: list[int]
    dtypes: list[str]
    dims: dict[str, Domain]
    options: dict[str, Domain]
    scales: list[tuple[str, str]]
    skip: list[str]
    place: Place
    name: str = ""
    callable: Any = None
    variant: dict[str, Any] = field(default_factory=dict)
    # The globals of the module whose import declared it. Its name may be another module's too.
    namespace: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    home: Home | None = None


declared: list[Declared] = []


def subject(
    family: str | None = None,
    *,
    inputs: Mapping[str, Input] | None = None,
    reference: Callable[..., Any] | None = None,
    backward: bool = False,
    variants: Mapping[str, Sequence[object]] | None = None,
    name: str | None = None,
    uneven: bool = False,
    empty: bool = False,
    groups: bool = False,
    strided: bool = True,
    min_rows: int = 1,
    world_sizes: Iterable[int] | None = None,
    dtypes: Iterable[object] | None = None,
    dims: Mapping[str, object] | None = None,
    options: Mapping[str, object] | None = None,
    scales: Mapping[str, str | float] | None = None,
    skip: Iterable[str] | None = None,
    **unknown: object,
) -> Callable[[_Decorated], _Decorated]:
    """Declare a function or a class as a subject, and return it unchanged.

    Name a ``family``, or list ``inputs``. docs/subjects.md describes every keyword.
    """
    _reject_unknown(unknown)
    if not isinstance(family, str | None):
        raise UsageError(
            'subject takes a family or inputs=, as in @rankcheck.subject("clip") or '
            '@rankcheck.subject(inputs={"x": rankcheck.rows("d")})'
        )
    if not is_whole(min_rows):
        raise _keywords.mistake("min_rows", min_rows)
    if name is not None and not (isinstance(name, str) and name):
        raise _keywords.mistake("name", name)
    if reference is not None and not callable(reference):
        raise _keywords.mistake("reference", reference)
    common = Declared(
        family=family or "",
        inputs=_keywords.inputs(inputs),
        reference=reference,
        backward=as_flag("backward", backward),
        uneven=as_flag("uneven", uneven),
        empty=as_flag("empty", empty),
        groups=as_flag("groups", groups),
        strided=as_flag("strided", strided),
        min_rows=int(min_rows),
        world_sizes=_keywords.world_sizes(world_sizes),
        dtypes=_keywords.dtypes(dtypes),
        dims=_keywords.domains("dims", dims),
        options=_keywords.domains("options", options),
        scales=_keywords.scales(scales),
        skip=_keywords.skip(skip),
        place=line_of(sys._getframe(1)),
    )
    combinations = _keywords.variants(variants)

    def register(decorated: _Decorated) -> _Decorated:
        if not callable(decorated):
            raise UsageError(
                f"subject is applied to {decorated!r:.80}; it takes a function or a class"
            )
        for variant in combinations:
            full_name = _unique(_name_of(decorated, name, variant), decorated)
            declared.append(
                replace(
                    common,
                    name=full_name,
                    callable=decorated,
                    variant=variant,
                    namespace=_importing_namespace(),
                )
            )
        return decorated

    return register


def _reject_unknown(keywords: Mapping[str, object]) -> None:
    known = [name for name in inspect.signature(subject).parameters if name != "unknown"]
    for keyword in keywords:
        close = difflib.get_close_matches(keyword, known, n=1)
        advice = f"write {close[0]}=" if close else f"its keywords are {', '.join(known)}"
        raise UsageError(f"subject has no keyword {keyword}; {advice}")


def _name_of(decorated: object, name: str | None, variant: Mapping[str, object]) -> str:
    base = name or getattr(
        getattr(decorated, "func", decorated), "__name__", type(decorated).__name__
    )
    values = ",".join(f"{keyword}={as_option(value)}" for keyword, value in variant.items())
    return f"{base}[{values}]" if values else str(base)


def _unique(name: str, decorated: object) -> str:
    """Stacked decorators that give no name are numbered, from the innermost."""
    twins = sum(each.callable is decorated and each.name.split("#")[0] == name for each in declared)
    return f"{name}#{twins + 1}" if twins else name


def _importing_namespace() -> dict[str, Any]:
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return {} if frame is None else frame.f_globals
