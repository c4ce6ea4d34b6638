"""Finds the lines that insist on a GPU, such as `assert x.is_cuda`.

A guard is an `assert`, or an `if` that can only raise. Code has no path for the CPU there, so the
stand-in says that it is on a GPU. Anywhere else it tells the truth, and the CPU's path is taken.
"""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import linecache
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType

import torch

# The attributes through which a guard asks.
_QUESTIONS = frozenset({"is_cuda", "is_cpu", "device", "is_available"})
_RAISE = dis.opmap["RAISE_VARARGS"]
_FIRST_GPU = torch.device("cuda", 0)


@dataclass(frozen=True)
class _Demand:
    attribute: str
    lines: range  # Of the whole guard.
    # In `x.device == other`. The guard insists on a GPU only if that turns out to be one.
    other: ast.expr | None = None


def demanded_device(frame: FrameType, line: int, attribute: str = "") -> torch.device | None:
    """The GPU that a guard on this line insists on, through this attribute or any."""
    for demand in _demands_of(frame.f_code, frame.f_code.co_filename):
        if line in demand.lines and attribute in ("", demand.attribute):
            device = _FIRST_GPU if demand.other is None else _value(demand.other, frame)
            if isinstance(device, torch.device) and device.type == "cuda":
                return device
    return None


def _value(expression: ast.expr, frame: FrameType) -> object:
    code = compile(ast.Expression(expression), __file__, "eval")
    try:
        return eval(code, frame.f_globals, frame.f_locals)
    except Exception:  # The guard will meet that error itself, if it gets so far.
        return None


def _asks(code: CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return not _QUESTIONS.isdisjoint(code.co_names) or any(map(_asks, inner))


@functools.lru_cache(maxsize=4096)
def _demands_of(code: CodeType, file: str) -> list[_Demand]:
    """Parses no more than it must, since each rank's process does so anew."""
    is_in_expression = code.co_name in ("<genexpr>", "<listcomp>")
    if not _asks(code) or not (is_in_expression or _RAISE in code.co_code[::2]):
        return []
    lines = linecache.getlines(file)
    try:
        if not code.co_name.startswith("<"):
            start = code.co_firstlineno - 1
            block = inspect.getblock(lines[start:])
            opening = ["if 1:\n"] if block[0][0].isspace() else []
            lines = ["\n"] * (start - len(opening)) + opening + block
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They were shown when it was compiled.
            return _demands_in(ast.parse("".join(lines)))
    except (IndexError, SyntaxError, tokenize.TokenError):  # Its source is gone, or has changed.
        return []


def _demands_in(tree: ast.AST) -> list[_Demand]:
    demands = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert):
            test, must_be, last = node.test, True, node.end_lineno
        elif isinstance(node, ast.If) and _only_raises(node.body):
            test, must_be, last = node.test, False, node.body[-1].end_lineno
        else:
            continue
        lines = range(node.lineno, (last or node.lineno) + 1)
        demands += [_Demand(name, lines, other) for name, other in _needs(test, must_be)]
    return demands


def _only_raises(body: list[ast.stmt]) -> bool:
    *before, last = body
    return isinstance(last, ast.Raise) and all(
        isinstance(each, ast.Assign | ast.Expr) for each in before
    )


def _needs(test: ast.expr, must_be: bool) -> Iterator[tuple[str, ast.expr | None]]:
    """The questions in a test that have to be answered as on a GPU, for it to be `must_be`."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            yield from _needs(operand, not must_be)
        case ast.BoolOp(_, values):
            for value in values:
                yield from _needs(value, must_be)
        case ast.Call(ast.Name("all" | "any"), [ast.GeneratorExp(each) | ast.ListComp(each)]):
            yield from _needs(each, must_be)
        case ast.Attribute(_, "is_cuda") if must_be:
            yield "is_cuda", None
        case ast.Attribute(_, "is_cpu") if not must_be:
            yield "is_cpu", None
        case ast.Call(ast.Attribute(ast.Attribute(_, "cuda"), "is_available")) if must_be:
            yield "is_available", None
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() as how], [right]):
            must_match = must_be == isinstance(how, ast.Eq | ast.In)
            yield from _needs_of_comparison(left, right, must_match)
            yield from _needs_of_comparison(right, left, must_match)


def _needs_of_comparison(
    asked: ast.expr, other: ast.expr, must_match: bool
) -> Iterator[tuple[str, ast.expr | None]]:
    words = {each.value for each in ast.walk(other) if isinstance(each, ast.Constant)}
    match asked:
        case ast.Attribute(ast.Attribute(_, "device"), "type"):
            kinds = words & {"cpu", "cuda"}
            if kinds == ({"cuda"} if must_match else {"cpu"}):
                yield "device", None
        case ast.Attribute(_, "device") if must_match and _is_safe_to_evaluate(other):
            yield "device", other


def _is_safe_to_evaluate(expression: ast.expr) -> bool:
    calls = (each.func for each in ast.walk(expression) if isinstance(each, ast.Call))
    return all(
        isinstance(each, ast.Attribute) and each.attr in ("device", "current_device", "get_rank")
        for each in calls
    )
