"""Turns a draft into Python source."""

import ast
import json
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from programs.draft import ALL_DTYPES

IMPORTS = """\
import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn
import torch.nn.functional as F
from rankcheck import labels, module, rows, shared, subject, tokens
from torch import nn"""


@dataclass(frozen=True)
class Program:
    name: str
    text: str  # One decorated function or class.
    reference: "Program | None" = None


def _read_toolbox():
    text = Path(__file__).with_name("toolbox.py").read_text()
    lines = text.splitlines()
    return {
        node.name: "\n".join(lines[node.lineno - 1 - len(node.decorator_list) : node.end_lineno])
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }


_TOOLBOX = _read_toolbox()


def _names_in(text):
    return set(re.findall(r'(?<![."\w])\w+', text))


def definitions(programs):
    """The programs, after their references and what they use of the toolbox."""
    references = [each.reference.text.partition("\n")[2] for each in programs if each.reference]
    texts = [*dict.fromkeys(references), *(each.text for each in programs)]
    used, fresh = set(), _names_in("\n".join(texts))
    while fresh := (fresh & _TOOLBOX.keys()) - used:
        used |= fresh
        fresh = _names_in("\n".join(_TOOLBOX[name] for name in fresh))
    return "\n\n\n".join([*(text for name, text in _TOOLBOX.items() if name in used), *texts])


def file_of(programs, docstring):
    """A whole file, for `rankcheck check`."""
    return f'"""{docstring}"""\n\n{IMPORTS}\n\n\n{definitions(programs)}\n'


def distributed(p, name, choose, reference):
    sizes = {"n": "world * len(x)", "start": "rank * len(x)"}
    if p.uneven:
        sizes = {"counts": "row_counts(x)", "n": "sum(counts)", "start": "sum(counts[:rank])"}
    facts = {"rank": "dist.get_rank()", "world": "dist.get_world_size()", **sizes}
    held_to = reference.name if reference else "False" if p.per_rank else None
    code = _code(p, name, list(p.inputs), facts, choose)
    return Program(name, f"{_decorator(p, held_to)}\n{code}", reference)


def single_device(p, name):
    facts = {"world": "1", "n": "len(x)"}
    arguments = [*p.inputs, *["shards"] * p.per_rank]
    code = _code(p, name, arguments, facts, lambda at: p.sites[at].single)
    return Program(name, f"{_decorator(p, None)}\n{code}")


def _decorator(p, reference):
    """One line."""
    keywords = {
        "inputs": "{" + ", ".join(f'"{name}": {kind}' for name, kind in p.inputs.items()) + "}",
        "reference": reference,
        "empty" if p.empty else "uneven": p.uneven,
        "dtypes": p.dtypes != ALL_DTYPES and json.dumps(p.dtypes),
        "precision": p.precision and f'"{p.precision}"',
        **{keyword: repr(value).replace("'", '"') for keyword, value in p.keywords.items()},
    }
    return "@subject(" + ", ".join(f"{k}={value}" for k, value in keywords.items() if value) + ")"


def _code(p, name, arguments, facts, choose):
    lines = [line for line in p.fill("\n".join(p.lines), choose).splitlines() if line.strip()]
    for fact, value in reversed(facts.items()):
        if fact in _names_in("\n".join(lines)):
            lines.insert(0, f"{fact} = {value}")
    if not p.members:
        return _block(f"def {name}({', '.join(arguments)}):", lines)
    constructor = _block("def __init__(self, d):", ["super().__init__()", *p.members.values()])
    forward = _block(f"def forward(self, {', '.join(arguments)}):", lines)
    return _block(f"class {name}(nn.Module):", [constructor, "", forward])


def _block(head, lines):
    return head + "\n" + textwrap.indent("\n".join(lines), "    ")
