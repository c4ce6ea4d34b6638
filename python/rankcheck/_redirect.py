"""Replaces a function for all who hold it, as after ``from module import function``."""

import inspect
from collections.abc import Callable
from typing import Any


def _pass_on(*arguments: Any, _rankcheck_target: Any, **keywords: Any) -> Any:
    return _rankcheck_target(*arguments, **keywords)


def redirect(function: Callable[..., Any], target: Callable[..., Any]) -> None:
    """For good. Its decorators stay, and so does the signature that it shows."""
    inner = inspect.unwrap(function)
    inner.__signature__ = inspect.signature(inner)
    inner.__code__ = _pass_on.__code__
    inner.__defaults__ = None
    inner.__kwdefaults__ = {"_rankcheck_target": target}
