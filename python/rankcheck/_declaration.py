"""The decorator, and the record of what it has declared."""

from __future__ import annotations

import difflib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, cast

from rankcheck import _keywords, _mistakes
from rankcheck._binding import Parameters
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
    has_reference: bool
    precision: str | None
    stops: list[str]
    steps: int | None
    mesh: list[str]
    mesh_sizes: dict[str, Domain]
    averaged: list[str] | None
    output: Input | None
    layouts: dict[str, Input]
    replicated: list[str]
    place: Place
    name: str = ""
    callable: Any = None
    variant: dict[str, Any] = field(default_factory=dict)
    # The globals of the module whose import declared it. Its name may be another module's too.
    namespace: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    home: Home | None = None


@dataclass(frozen=True)
class Misdeclared:
    """A subject that cannot run, because its declaration has a mistake."""

    name: str
    place: Place
    problem: str
    callable: Any = None
    namespace: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)


declared: list[Declared] = []
declarations: list[Declared | Misdeclared] = []  # Those, and among them the ones with a mistake.


def forget(unwanted: Iterable[Declared | Misdeclared]) -> None:
    ids = set(map(id, unwanted))
    declared[:] = [each for each in declared if id(each) not in ids]
    declarations[:] = [each for each in declarations if id(each) not in ids]


def _keeping_mistakes(declare: _Decorated) -> _Decorated:
    """While a target is loaded or collected, a mistake gives a Misdeclared, and does not raise."""

    @functools.wraps(declare)
    def lenient(*arguments: Any, **keywords: Any) -> Any:
        if not _mistakes.are_kept():
            return declare(*arguments, **keywords)
        place = line_of(sys._getframe(1))
        name = keywords["name"] if isinstance(keywords.get("name"), str) else None

        def keep(error: Exception, decorated: object) -> object:
            problem = _mistakes.problem_of(error)
            full_name = _unique(_name_of(decorated, name, {}), decorated)
            # A value such as None would pass for a member of every module.
            own = decorated if callable(decorated) else object()
            declarations.append(Misdeclared(full_name, place, problem, own, _importing_namespace()))
            return decorated

        try:
            register = declare(*arguments, **keywords)
        except Exception as error:
            is_bare = bool(arguments) and callable(arguments[0])  # As in @subject without ().
            return keep(error, arguments[0]) if is_bare else functools.partial(keep, error)

        def register_or_keep(decorated: object) -> object:
            try:
                return register(decorated)
            except UsageError as error:
                return keep(error, decorated)

        return register_or_keep

    return cast(_Decorated, lenient)


@_keeping_mistakes
def subject(
    family: str | None = None,
    *,
    inputs: Mapping[str, Input] | None = None,
    reference: Callable[..., Any] | Literal[False] | None = None,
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
    precision: object = None,
    stops: Iterable[object] | None = None,
    steps: int | None = None,
    mesh: Sequence[str] | Mapping[str, object] | None = None,
    averaged: Sequence[str] | None = None,
    output: Input | None = None,
    layouts: Mapping[str, str | Input] | None = None,
    replicated: Iterable[str] | None = None,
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
    if steps is not None and not is_whole(steps):
        raise _keywords.mistake("steps", steps)
    if reference is not None and reference is not False and not callable(reference):
        raise _keywords.mistake("reference", reference)
    common = Declared(
        family=family or "",
        inputs=_keywords.inputs(inputs),
        reference=None if reference is False else reference,
        has_reference=reference is not False,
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
        precision=_keywords.precision(precision),
        stops=_keywords.stops(stops),
        steps=None if steps is None else int(steps),
        mesh=_keywords.axes("mesh", mesh),
        mesh_sizes=_keywords.mesh_sizes(mesh),
        averaged=None if averaged is None else _keywords.axes("averaged", averaged),
        output=_keywords.output(output),
        layouts=_keywords.layouts(layouts, _keywords.inputs(inputs)),
        replicated=_keywords.replicated(replicated),
        place=line_of(sys._getframe(2)),  # The caller of _keeping_mistakes' wrapper.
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
                    layouts=common.layouts and _layouts_for(decorated, common),
                    variant=variant,
                    namespace=_importing_namespace(),
                )
            )
            declarations.append(declared[-1])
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
    twins = sum(
        each.callable is decorated and each.name.split("#")[0] == name for each in declarations
    )
    return f"{name}#{twins + 1}" if twins else name


def _importing_namespace() -> dict[str, Any]:
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return {} if frame is None else frame.f_globals


def _layouts_for(decorated: Callable[..., Any], common: Declared) -> dict[str, Input]:
    tensors = [*common.inputs.values(), *([common.output] if common.output else [])]
    takers = [decorated, *(each.factory for each in tensors if each.factory)]
    used = {*common.dims, *(word for each in tensors for word in each.words())}
    used.update(name for each in takers for name in Parameters("", each).names())
    return _keywords.without_idle_names(common.layouts, used)
