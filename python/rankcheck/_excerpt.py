"""Cuts from the user's file what some objects need, so that it runs without rankcheck."""

from __future__ import annotations

import ast
import enum
import functools
import importlib.util
import inspect
import os
import sys
import tokenize
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import rankcheck
from rankcheck import _statements
from rankcheck._errors import UsageError
from rankcheck._scopes import is_installed, loaded_modules

_STAND_IN = f"""\
# The code below is declared for rankcheck, and need not have it.
sys.modules["rankcheck"] = type(sys)("rankcheck")
for _name in {rankcheck.__all__}:
    setattr(sys.modules["rankcheck"], _name, lambda *_, **__: lambda declared: declared)"""


class NoSource(UsageError):
    """The message completes "There is no script, since ..."."""


def _attribute(module: object, name: str) -> Any:
    """Not through getattr, which makes a lazy module import itself."""
    return inspect.getattr_static(module, name, None)


def _is_ours(value: object) -> bool:
    """Whether it is the package, its decorator or its expose, or such a one with arguments."""
    if type(value) is functools.partial:
        return _is_ours(value.func)
    is_function = type(value) is FunctionType
    return value is rankcheck or (is_function and str(value.__module__).startswith("rankcheck."))


def _outline(code: CodeType) -> object:
    """What tells the lambdas of one line apart, and does not depend on where they are compiled."""
    constants = [_outline(each) if inspect.iscode(each) else each for each in code.co_consts]
    return code.co_varnames, code.co_names, constants


class Excerpt:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with tokenize.open(path) as stream:
                self._tree = ast.parse(stream.read())
        except (OSError, SyntaxError, ValueError):
            raise NoSource(f"the subject's source cannot be read from {path}") from None
        self._modules = [
            each for each in loaded_modules() if _attribute(each, "__file__") == str(path)
        ]
        self._globals = [pair for each in self._modules for pair in vars(each).items()]
        self._package = next((each.__package__ for each in self._modules), None) or ""
        self._make_imports_absolute()
        self._bound = set().union(*map(_statements.bound_by, self._tree.body))
        self._imported: set[str] = set()  # The packages that expressions take things from.
        self._wanted = {"torch", "*"}

    def expression_for(self, value: Any) -> str:
        """Source that gives the value, once text() has run."""
        if value is None or type(value) in (bool, int, str, bytes):
            return repr(value)
        if type(value) is float:
            return repr(value) if abs(value) < float("inf") else f'float("{value}")'
        if type(value) in (list, tuple):
            items = "".join(f"{self.expression_for(each)}, " for each in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if type(value) is dict:
            pairs = (": ".join(map(self.expression_for, each)) for each in value.items())
            return f"{{{', '.join(pairs)}}}"
        if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
            return str(value)
        if type(value) is functools.partial:
            arguments = [self.expression_for(each) for each in (value.func, *value.args)]
            arguments += [f"{k}={self.expression_for(v)}" for k, v in value.keywords.items()]
            return f"{self.expression_for(functools.partial)}({', '.join(arguments)})"
        if isinstance(value, enum.Enum):
            return f"{self.expression_for(type(value))}({self.expression_for(value.value)})"
        if inspect.ismethod(value):
            return f"{self.expression_for(value.__self__)}.{value.__name__}"
        return self._by_name(value)

    def _by_name(self, value: Any) -> str:
        is_lambda = getattr(value, "__name__", "") == "<lambda>"
        if is_lambda and not value.__closure__ and inspect.getfile(value) == str(self._path):
            return self._lambda(value)
        found = self._in_its_module(value) or self._in_this_file(value)
        if found:
            return found
        what = getattr(value, "__name__", f"an instance of {type(value).__name__}")
        if "<locals>" in getattr(value, "__qualname__", ""):
            raise NoSource(f"{what} is a closure, or is defined inside a function")
        raise NoSource(f"no name at the top level of {self._path.name} refers to {what}")

    def _in_its_module(self, value: Any) -> str | None:
        """By the name that it was defined under."""
        home = getattr(value, "__module__", None)
        paths = [getattr(value, each, "") for each in ("__qualname__", "__name__")]
        for module in (each for each in loaded_modules() if _attribute(each, "__name__") == home):
            for path in filter(None, paths):
                if functools.reduce(_member, path.split("."), module) is not value:
                    continue
                if module in self._modules:
                    return path if self._want(path.split(".")[0]) else None
                self._imported.add(module.__name__.split(".")[0])
                return f"importlib.import_module({module.__name__!r}).{path}"
        return None

    def _in_this_file(self, value: object) -> str | None:
        """By any name that the file gives it, as in `loss = make_loss(0.1)`."""
        names = (name for name, each in self._globals if each is value)
        return next(filter(self._want, names), None)

    def _want(self, name: str) -> bool:
        self._wanted.add(name)
        return bool(self._bound & {name, "*"})

    def _lambda(self, function: FunctionType) -> str:
        def outline_of(node: ast.Lambda) -> object:
            constants = compile(ast.Expression(node), "", "eval").co_consts
            return _outline([each for each in constants if inspect.iscode(each)][-1])

        found = {
            ast.unparse(each): each
            for each in ast.walk(self._tree)
            if isinstance(each, ast.Lambda) and each.lineno == function.__code__.co_firstlineno
        }
        if len(found) > 1:
            own = _outline(function.__code__)
            found = {text: each for text, each in found.items() if outline_of(each) == own}
        if len(found) != 1:
            raise NoSource("a lambda cannot be told from the others on its line")
        node: Any = ast.parse(next(iter(found)), mode="eval").body
        # A default is what it was when the lambda was made, as in a loop.
        keywords = function.__kwdefaults__ or {}
        node.args.defaults = list(map(self._node_for, function.__defaults__ or ()))
        node.args.kw_defaults = [
            self._node_for(keywords[each.arg]) if each.arg in keywords else None
            for each in node.args.kwonlyargs
        ]
        self._wanted |= _statements.globals_in(node)
        return f"({ast.unparse(node)})"

    def _node_for(self, value: object) -> ast.expr:
        return ast.parse(self.expression_for(value), mode="eval").body

    def _make_imports_absolute(self) -> None:
        for node in ast.walk(self._tree):
            if isinstance(node, ast.ImportFrom) and node.level > 0:
                name = "." * node.level + (node.module or "")
                # One that leads nowhere stays, and fails as it does in the file.
                if node.level <= len(self._package.split(".")) and self._package:
                    node.module, node.level = importlib.util.resolve_name(name, self._package), 0

    def text(self) -> str:
        kept = self._needed_statements()
        packages = _statements.packages_in(kept) | self._imported
        folders = self._own_folders(packages)
        # The user's other files may be declared for rankcheck too.
        needs_stand_in = bool(folders) or "rankcheck" in packages
        lines = ["import importlib"] if self._imported else []
        lines += ["import sys\n"] if needs_stand_in else []
        lines += [f"sys.path[:0] = {folders!r}"] if folders else []
        lines += [_STAND_IN] if needs_stand_in else []
        if "__file__" in self._wanted:
            lines.append(f"__file__ = {os.path.abspath(self._path)!r}")
        for each in kept:
            gap = "\n\n" if isinstance(each, _statements.DEFINITIONS) else ""
            lines.append(gap + ast.unparse(each) + gap[:1])
        return "\n".join(lines)

    def _needed_statements(self) -> list[ast.stmt]:
        ours = _statements.names_of_rankcheck(self._tree)
        ours |= {name for name, each in self._globals if _is_ours(each)}
        body = _statements.DeclarationRemover(ours).visit(self._tree).body
        body = [each for each in body if "__future__" not in _statements.packages_in([each])]
        if any("chdir" in ast.unparse(each) for each in body):
            self._wanted |= {"os"}
        kept: list[ast.stmt] = []
        while len(needed := [s for s in body if _statements.bound_by(s) & self._wanted]) > len(
            kept
        ):
            kept = needed
            self._wanted = self._wanted.union(*map(_statements.globals_in, kept))
        kept = [_statements.ImportRemover(self._wanted).visit(each) for each in kept]
        return [each for each in kept if not isinstance(each, ast.Pass)]

    def _own_folders(self, packages: set[str]) -> list[str]:
        """The folders of the path that Python would not search by itself, if any is needed."""
        root = self._path.absolute().parents[len(self._package.split(".")) if self._package else 0]
        usual = [Path(sys.prefix), Path(sys.base_prefix), Path(rankcheck.__file__).parents[1]]
        folders = [
            each
            for each in dict.fromkeys([root, *(Path(each).absolute() for each in sys.path)])
            if each == root
            or not (is_installed(str(each)) or any(each.is_relative_to(u) for u in usual))
        ]
        names = [name + end for name in packages - {"rankcheck", ""} for end in ("", ".py")]
        is_needed = any((folder / name).exists() for folder in folders for name in names)
        return list(map(str, folders)) if is_needed else []


def _member(holder: object, name: str) -> Any:
    return getattr(holder, name, None)
