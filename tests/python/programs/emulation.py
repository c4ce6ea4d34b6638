"""Trains a program's text for a few steps on emulated ranks, as DDP would. It uses no rankcheck."""

import copy
import functools
import inspect
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from programs import source
from programs.fake_dist import FakeDist
from programs.fake_draws import FakeDraws

LEARNING_RATE = 1 / 64


@dataclass(frozen=True)
class Batch:
    steps: tuple[tuple[int, ...], ...]  # For each step, the rows of each rank.
    d: int
    seed: int = 0
    half_paths: bool = False  # Tests for float16 or bfloat16 hold, although all is float64.
    dtype: torch.dtype = torch.float64  # In any other, casts are real.


class _DataParallel(nn.Module):
    """Gradients are averaged only after a forward that went through the wrapper."""

    def __init__(self, model):
        super().__init__()
        self.module = model
        self.was_called = False

    def forward(self, rows):
        self.was_called = True
        return self.module(rows)


def _input(kind):
    return lambda *arguments, **keywords: SimpleNamespace(kind=kind, sizes=arguments, **keywords)


def _without_rounding(text, half_paths):
    """Casts give float64, but for those to a half dtype in a program that declares no precision."""
    changes = {".float()": ".double()", "np.float32": "np.float64"}
    changes['autocast("cpu", torch.bfloat16)'] = 'autocast("cpu", enabled=False)'
    if "precision=" in text:
        changes |= {".half()": ".double()", ".bfloat16()": ".double()"}
    if half_paths:
        changes |= {"torch.float16": "torch.float64", "torch.bfloat16": "torch.float64"}
    for old, new in changes.items():
        text = text.replace(old, new)
    return text


@functools.lru_cache(maxsize=8)
def _compiled(program, exact, half_paths):
    text = source.definitions([program])
    return compile(_without_rounding(text, half_paths) if exact else text, program.name, "exec")


def load(program, dist=None, exact=True, half_paths=False):
    """The function or class, and the keywords of its decorator."""
    declaration = {}

    def subject(**keywords):
        declaration.update(keywords)
        return lambda decorated: decorated

    kinds = {kind: _input(kind) for kind in ("rows", "shared", "labels", "tokens", "module")}
    namespace = {
        "torch": torch,
        "np": np,
        "nn": nn,
        "F": F,
        "dist": dist,
        "subject": subject,
        **kinds,
    }
    exec(_compiled(program, exact, half_paths), namespace)
    return namespace[program.name], declaration


def _draw(declared, rows, d):
    """A whole input."""
    sizes = [d if size == "d" else size for size in declared.sizes]
    if declared.kind == "labels":
        return torch.randint(sizes[0], (rows,))
    if declared.kind == "tokens":
        length, vocabulary = sizes
        real = torch.arange(length) <= torch.randint(length, (rows, 1))
        return torch.randint(1, vocabulary, (rows, length)) * real
    if hasattr(declared, "low"):
        return torch.empty(sizes, dtype=torch.float64).uniform_(declared.low, declared.high)
    values = torch.randn([rows, *sizes] if declared.kind == "rows" else sizes, dtype=torch.float64)
    return F.normalize(values) if hasattr(declared, "unit") else values


def emulate(program, batch, on_one_device=False):
    """By (step, name), what each rank holds of a quantity that should be the single device's."""
    dist = FakeDist(1 if on_one_device else len(batch.steps[0]))
    function, declaration = load(program, dist, batch.dtype == torch.float64, batch.half_paths)

    torch.default_generator.manual_seed(batch.seed)
    inputs = declaration["inputs"]
    start = {name: each.sizes[0](batch.d) for name, each in inputs.items() if each.kind == "module"}
    if isinstance(function, type):
        start["self"] = function(batch.d)
    data = [
        {
            name: _draw(each, sum(rows), batch.d)
            for name, each in inputs.items()
            if name not in start
        }
        for rows in batch.steps
    ]

    def train(rank):
        models = {name: copy.deepcopy(model).to(batch.dtype) for name, model in start.items()}
        call = models["self"].forward if "self" in models else function
        held = {}
        for step, rows in enumerate(batch.steps if models else batch.steps[:1]):
            shards = (sum(rows),) if on_one_device else rows
            given = {n: _feed(inputs[n], v, rank, shards, batch) for n, v in data[step].items()}
            for name in models.keys() - {"self"}:
                given[name] = models[name] if on_one_device else _DataParallel(models[name])
            extra = {"shards": rows} if "shards" in inspect.signature(call).parameters else {}
            with FakeDraws(step, rank, shards):
                terms = _terms(call(**given, **extra))
            if not declaration.get("backward"):
                terms["loss"].backward()
            results = _losses(dist, terms) | _input_gradients(dist, inputs, given)
            for name, model in models.items():
                averages = getattr(given.get(name), "was_called", True)
                results |= _take_step(dist, name, model, averages)
            held |= {(step, name): each.detach().double().clone() for name, each in results.items()}
        return held

    ranks = dist.run(train)
    return {key: [held[key] for held in ranks] for key in ranks[0]}


def _feed(declared, whole, rank, shards, batch):
    own = whole if declared.kind == "shared" else whole.split(shards)[rank]
    if not own.is_floating_point():
        return own
    return own.to(batch.dtype, copy=True).requires_grad_(getattr(declared, "grad", True))


def _terms(result):
    if isinstance(result, torch.Tensor):
        return {"loss": result}
    terms = result if isinstance(result, dict) else dict(enumerate(result))
    return {"loss": sum(terms.values()), **terms}


def _losses(dist, terms):
    values = {name: torch.as_tensor(term, dtype=torch.float64) for name, term in terms.items()}
    return {f"term {name}": dist.stack("term", value).mean(0) for name, value in values.items()}


def _gradient(leaf):
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad


def _input_gradients(dist, inputs, given):
    gradients = {}
    for name, declared in inputs.items():
        if declared.kind not in ("rows", "shared") or not given[name].requires_grad:
            continue
        leaf, gradient = given[name], _gradient(given[name])
        if hasattr(declared, "unit"):  # Only the tangent part counts.
            gradient = gradient - leaf.detach() * (leaf.detach() * gradient).sum(1, True)
        parts = dist.exchange("gradient", gradient)
        whole = torch.cat(parts) if declared.kind == "rows" else sum(parts)
        gradients[f"gradient {name}"] = whole / len(parts)
    return gradients


@torch.no_grad()
def _take_step(dist, prefix, model, averages):
    results = {f"buffer {name}": buffer for name, buffer in model.named_buffers(prefix)}
    for name, parameter in model.named_parameters(prefix):
        gradient, parameter.grad = _gradient(parameter), None
        if averages:
            gradient = dist.stack("parameter", gradient).mean(0)
        parameter -= LEARNING_RATE * gradient
        results[f"gradient {name}"] = gradient
    return results
