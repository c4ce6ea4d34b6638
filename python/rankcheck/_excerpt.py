"""Cuts from the user's file what some objects need, with nothing of rankcheck in it."""

from __future__ import annotations

import ast
import inspect
import sys
import tokenize
from pathlib import Path
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class NoSource(Exception):
    """The object cannot be written out, as a closure cannot."""


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _bound_by(statement: ast.AST) -> set[str]:
    """The names that it defines or changes."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(each.asname or each.name).split(".")[0] for each in statement.names}
    if isinstance(statement, ast.Assign):
        return set().union(*map(_names_in, statement.targets))
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return _names_in(statement.target)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        called = statement.value.func
        return _names_in(called) if isinstance(called, ast.Attribute) else set()
    if isinstance(statement, ast.If) and "__name__" in _names_in(statement.test):
        return set()
    inner = (each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.expr))
    return set().union(*map(_bound_by, inner))


def _modules_of(statement: ast.AST) -> set[str]:
    if isinstance(statement, ast.ImportFrom):
        return {"." * statement.level + (statement.module or "").split(".")[0]}
    if isinstance(statement, ast.Import):
        return {each.name.split(".")[0] for each in statement.names}
    return set()


class _Stripper(ast.NodeTransformer):
    """Removes the decorators, and the calls of expose, that use any of some names."""

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _DEFINITIONS):
            node.decorator_list = [
                each for each in node.decorator_list if not _names_in(each) & self._names
            ]
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        if is_call and ast.unparse(node).split("(")[0].split(".")[-1] == "expose":
            return ast.Pass() if _names_in(node) & self._names else node
        return self.generic_visit(node)


class Excerpt:
    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.is_file():
            raise NoSource
        with tokenize.open(path) as stream:
            self._tree = ast.parse(stream.read())
        self._imports: list[str] = []
        self._wanted = {"torch", "*"}
        self._ours: set[str] = set()
        for statement in self._tree.body:
            is_value = isinstance(statement, ast.Assign | ast.AnnAssign)
            if "rankcheck" in _modules_of(statement) or (
                is_value and _names_in(statement) & self._ours
            ):
                self._ours |= _bound_by(statement)

    def expression_for(self, value: Any) -> str:
        """Source that gives the value, once text() has run."""
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if type(value) is float:
            return repr(value) if abs(value) < float("inf") else f'float("{value}")'
        if type(value) in (list, tuple):
            items = "".join(f"{self.expression_for(each)}, " for each in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
            return str(value)
        name = getattr(value, "__name__", "")
        if name == "<lambda>":
            return self._lambda(value)
        module = sys.modules.get(getattr(value, "__module__", ""))
        if module is None or getattr(module, name, None) is not value:
            raise NoSource
        if getattr(module, "__file__", None) == str(self._path):
            self._wanted.add(name)
        else:
            self._imports.append(f"from {module.__name__} import {name}")
        return name

    def _lambda(self, function: Any) -> str:
        line = function.__code__.co_firstlineno
        found = [
            each
            for each in ast.walk(self._tree)
            if isinstance(each, ast.Lambda) and each.lineno == line
        ]
        if len(found) != 1 or function.__closure__ or inspect.getfile(function) != str(self._path):
            raise NoSource
        self._wanted |= _names_in(found[0])
        return f"({ast.unparse(found[0])})"

    def text(self) -> str:
        body = [
            _Stripper(self._ours).visit(each)
            for each in self._tree.body
            if "rankcheck" not in _modules_of(each) and not _bound_by(each) & self._ours
        ]
        kept: list[ast.stmt] = []
        while len(needed := [each for each in body if _bound_by(each) & self._wanted]) > len(kept):
            kept = needed
            self._wanted = self._wanted.union(*map(_names_in, kept))
        modules = {name for each in kept for node in ast.walk(each) for name in _modules_of(node)}
        if any(name.startswith(".") for name in modules) or self._uses_ours(kept):
            raise NoSource
        modules |= {line.split()[1].split(".")[0] for line in self._imports}
        folder = self._path.parent
        is_beside = any(any(folder.glob(name + end)) for name in modules for end in ("", ".py"))
        lines = [f"import sys\n\nsys.path.insert(0, {str(folder)!r})"] if is_beside else []
        lines += self._imports
        for each in kept:
            gap = "\n\n" if isinstance(each, _DEFINITIONS) else ""
            lines.append(gap + ast.unparse(each) + gap[:1])
        return "\n".join(lines)

    def _uses_ours(self, statements: list[ast.stmt]) -> bool:
        """A parameter or a local may share a name with one of ours, as `labels` often does."""
        for statement in statements:
            own = {each.arg for each in ast.walk(statement) if isinstance(each, ast.arg)}
            own |= {
                each.id
                for each in ast.walk(statement)
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
            }
            if _names_in(statement) & self._ours - own:
                return True
        return False
