"""Declare distributed losses and layers as subjects for ``rankcheck check``.

Importing this package loads neither PyTorch nor the engine, so it can stay in training code.
"""

from rankcheck._check import check
from rankcheck._declaration import subject
from rankcheck._errors import UsageError
from rankcheck._expose import expose
from rankcheck._inputs import choice, integers, labels, module, rows, shared, tensor, tokens
from rankcheck._results import Finding, Result

__all__ = [
    "Finding",
    "Result",
    "UsageError",
    "check",
    "choice",
    "expose",
    "integers",
    "labels",
    "module",
    "rows",
    "shared",
    "subject",
    "tensor",
    "tokens",
]
