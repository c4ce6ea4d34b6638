"""What a module's statements bind and use, and how rankcheck is taken out of them."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from typing import Any

import rankcheck

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_Import = ast.Import | ast.ImportFrom


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def globals_in(statement: ast.AST) -> set[str]:
    """Its names, without a function's own: `labels` is often both a local and an import."""
    if isinstance(statement, ast.Name):
        return {statement.id}
    inner = set().union(*map(globals_in, ast.iter_child_nodes(statement)))
    if not isinstance(statement, ast.FunctionDef | ast.Lambda):
        return inner
    outside = [statement.args, *getattr(statement, "decorator_list", [])]
    own = {each.arg for each in ast.walk(statement.args) if isinstance(each, ast.arg)}
    if isinstance(statement, ast.FunctionDef):
        nodes = list(ast.walk(statement))
        assigned = {name for each in statement.body for name in _assigned_by(each)}
        own |= assigned - {n for each in nodes if isinstance(each, ast.Global) for n in each.names}
    return (inner - own).union(*map(names_in, outside))


def _assigned_by(node: ast.AST) -> set[str]:
    """The names that it stores in the scope where it stands."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
        return set()
    return set().union(*map(_assigned_by, ast.iter_child_nodes(node)))


def bound_by(statement: ast.AST) -> set[str]:
    """The names that it defines or changes."""
    if isinstance(statement, DEFINITIONS):
        return {statement.name}
    if isinstance(statement, _Import):
        return {name for each in statement.names for name in _names_from(statement, each)}
    if isinstance(statement, ast.Assign):
        return set().union(*map(names_in, statement.targets))
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return names_in(statement.target)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        called = statement.value.func
        return names_in(called) if isinstance(called, ast.Attribute) else set()
    if isinstance(statement, ast.If) and "__name__" in names_in(statement.test):
        return set()
    inner = (each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.expr))
    return _assigned_by(statement).union(*map(bound_by, inner))


def _package_of(statement: _Import, alias: ast.alias) -> str:
    module = statement.module if isinstance(statement, ast.ImportFrom) else alias.name
    return (module or "").split(".")[0]


def _names_from(statement: _Import, alias: ast.alias) -> set[str]:
    if alias.name == "*" and _package_of(statement, alias) == "rankcheck":
        return set(rankcheck.__all__)
    return {(alias.asname or alias.name).split(".")[0]}


def _imports_in(nodes: Iterable[ast.AST]) -> list[tuple[_Import, ast.alias]]:
    found = (each for node in nodes for each in ast.walk(node) if isinstance(each, _Import))
    return [(each, alias) for each in found for alias in each.names]


def packages_in(nodes: Iterable[ast.AST]) -> set[str]:
    """The outermost names of all that they import, at any depth."""
    return {_package_of(*each) for each in _imports_in(nodes)}


def names_of_rankcheck(tree: ast.Module) -> set[str]:
    """The names that the module imports from rankcheck, or imports rankcheck as."""
    ours = (each for each in _imports_in([tree]) if _package_of(*each) == "rankcheck")
    return {name for each in ours for name in _names_from(*each)}


def _head_of(expression: ast.expr) -> str:
    """`a`, for `a.b(c)(d)`."""
    while isinstance(expression, ast.Call | ast.Attribute):
        expression = expression.func if isinstance(expression, ast.Call) else expression.value
    return expression.id if isinstance(expression, ast.Name) else ""


class DeclarationRemover(ast.NodeTransformer):
    """Removes the decorators, and the calls of expose, that begin with any of some names."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, DEFINITIONS):
            node.decorator_list = [
                each for each in node.decorator_list if _head_of(each) not in self._names
            ]
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            is_expose = ast.unparse(node.value.func).split(".")[-1] == "expose"
            if is_expose and _head_of(node.value) in self._names:
                return ast.Pass()
        return self.generic_visit(node)


class ImportRemover(ast.NodeTransformer):
    """Removes the imports of rankcheck that bind none of the names in use."""

    def __init__(self, used: set[str]) -> None:
        self._used = used

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, _Import):
            return self.generic_visit(node)
        node.names = [
            each
            for each in node.names
            if _package_of(node, each) != "rankcheck" or _names_from(node, each) & self._used
        ]
        return node if node.names else ast.Pass()
