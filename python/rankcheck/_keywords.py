"""Checks the values of the decorator's keywords, and brings them into one form."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from rankcheck._errors import UsageError
from rankcheck._inputs import Domain, Input, as_layouts, as_option, is_number, is_whole

_MOST_VALUES = 100_000
_EXAMPLES = {
    "inputs": '{"x": rankcheck.rows("d"), "scale": rankcheck.shared()}',
    "variants": '{"local_loss": [False, True]}',
    "dims": '{"d": [8, 16]} or {"d": (1, 64)}',
    "options": '{"ndim": [4], "temperature": (0.07, 0.5)}',
    "scales": '{"loss": "W", "image": "1/W"}',
    "world_sizes": "[2, 4] or (2, 8)",
    "dtypes": '["float64", "float32"]',
    "skip": '["accuracy"]',
    "precision": '"bfloat16"',
    "stops": '["concat_all_gather"]',
    "steps": "20",
    "mesh": '("dp", "tp"), or with sizes {"dp": (1, 4), "tp": [1, 2, 4]}',
    "averaged": '("dp", "cp")',
    "output": 'rankcheck.tensor("n h/tp") or rankcheck.rows("d")',
    "replicated": '["accuracy"]',
    "min_rows": "2",
    "name": '"my_loss"',
    "reference": "my_single_device_loss",
}


def mistake(keyword: str, value: object) -> UsageError:
    return UsageError(f"{keyword} cannot be {value!r:.80}; write {keyword}={_EXAMPLES[keyword]}")


def _by_name(keyword: str, value: object, fits: Callable[[Any], bool]) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise mistake(keyword, value)
    for name, item in value.items():
        if not (isinstance(name, str) and name and fits(item)):
            raise mistake(keyword, {name: item})
    return dict(value)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) and 0 < len(value) <= _MOST_VALUES


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and all(map(is_number, value))


def _as_list(keyword: str, value: Any, fits: Callable[[Any], bool]) -> list[Any]:
    """A single value stands for a list of one."""
    if value is None:
        return []
    items = list(value) if _is_list(value) or isinstance(value, set) else [value]
    if not all(map(fits, items)):
        raise mistake(keyword, value)
    return items


def inputs(value: object) -> dict[str, Input]:
    by_name = _by_name("inputs", value, lambda item: isinstance(item, Input))
    for name, each in by_name.items():
        if each.problem:
            raise UsageError(f'inputs["{name}"]: {each.problem}')
    return by_name


def domains(keyword: str, value: object) -> dict[str, Domain]:
    """A pair is a range, a list enumerates, and any other value stands alone."""

    def domain(item: Any) -> Domain:
        if _is_pair(item):
            return Domain(low=float(item[0]), high=float(item[1]))
        return Domain(listed=tuple(map(as_option, item if _is_list(item) else [item])))

    def fits(item: object) -> bool:
        return _is_list(item) or not isinstance(item, list | tuple | range | set | Mapping)

    return {name: domain(item) for name, item in _by_name(keyword, value, fits).items()}


def world_sizes(value: Any) -> list[int]:
    sizes = (
        range(value[0], value[1] + 1) if _is_pair(value) and all(map(is_whole, value)) else value
    )
    if isinstance(sizes, range) and not _is_list(sizes):
        raise mistake("world_sizes", value)
    return [int(size) for size in _as_list("world_sizes", sizes, is_whole)]


def _is_dtype(value: object) -> bool:
    return isinstance(value, str) or type(value).__name__ == "dtype"


def dtypes(value: object) -> list[str]:
    return [str(dtype) for dtype in _as_list("dtypes", value, _is_dtype)]


def precision(value: object) -> str | None:
    if value is not None and not _is_dtype(value):
        raise mistake("precision", value)
    return None if value is None else str(value)


def stops(value: object) -> list[str]:
    """A function or a class stands for its name."""

    def fits(item: object) -> bool:
        return isinstance(item, str) or hasattr(item, "__name__")

    return [getattr(item, "__name__", item) for item in _as_list("stops", value or None, fits)]


def skip(value: object) -> list[str]:
    return _as_list("skip", value or None, lambda item: isinstance(item, str))


def replicated(value: object) -> list[str]:
    return _as_list("replicated", value or None, lambda item: isinstance(item, str))


def axes(keyword: str, value: object) -> list[str]:
    if isinstance(value, set):  # It has no order.
        raise mistake(keyword, value)
    names = list(value) if keyword == "mesh" and isinstance(value, Mapping) else value
    return _as_list(
        keyword, names or None, lambda item: isinstance(item, str) and item.isidentifier()
    )


def mesh_sizes(value: object) -> dict[str, Domain]:
    if not isinstance(value, Mapping):
        return {}
    return domains("mesh", {axis: sizes for axis, sizes in value.items() if sizes is not None})


def output(value: object) -> Input | None:
    if value is not None and not isinstance(value, Input):
        raise mistake("output", value)
    if value is not None and value.problem:
        raise UsageError(f"output: {value.problem}")
    return value


def without_idle_names(layouts: Mapping[str, Input], used: Collection[str]) -> dict[str, Input]:
    """A dim that no code is told of has the size that the model gives it, and is not drawn."""

    def unless_used(name: re.Match[str]) -> str:
        return name[0] if name[0] in used else "_"

    return {
        glob: replace(each, layout=re.sub(r"(?<!\S)[^\W\d]\w*", unless_used, each.layout))
        for glob, each in layouts.items()
    }


def layouts(own: object, inputs: Mapping[str, Input]) -> dict[str, Input]:
    """By the names in reports."""
    of_models = {
        f"{name}.{glob}": layout
        for name, each in inputs.items()
        for glob, layout in each.layouts.items()
    }
    return as_layouts(own) | of_models


def scales(value: object) -> list[tuple[str, str]]:
    factors = _by_name("scales", value, lambda item: isinstance(item, str) or is_number(item))
    return [(pattern, str(factor)) for pattern, factor in factors.items()]


def variants(value: object) -> list[dict[str, Any]]:
    """Every combination. Without variants there is one, which is empty."""
    lists = _by_name("variants", value, _is_list)
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]
