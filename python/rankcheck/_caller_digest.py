"""Digests of values, which are equal in two processes if the code and the data are."""

from __future__ import annotations

import copyreg
import hashlib
import os
from concurrent.futures import Executor
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import torch

from rankcheck._caller_owners import CACHE, Owner, is_a, is_mock, is_tools, owner_of
from rankcheck._caller_pickler import is_named, singleton_in
from rankcheck._caller_reach import PLAIN, closure_of, wrapped_by


def digest_of(value: object) -> bytes:
    """What cannot be looked into equals nothing."""
    digest = hashlib.blake2b(digest_size=16)
    seen: dict[int, tuple[int, object]] = {}  # It keeps them, so that no id is used again.
    pending = [value]
    try:
        while pending:
            each = pending.pop()
            if type(each) in PLAIN:
                digest.update(each if type(each) is bytes else f"{each!a},".encode())
            elif id(each) in seen:
                pending.append(f"again {seen[id(each)][0]}")
            else:
                if type(each) not in (tuple, frozenset):  # Equal constants may be shared, or not.
                    seen[id(each)] = len(seen), each
                parts = _parts_of(each)
                pending += [*parts, f"{type(each).__qualname__} of {len(parts)}"]
    except Exception:
        return os.urandom(digest.digest_size)
    return digest.digest()


def _parts_of(value: Any) -> list[Any]:
    kind: Any = type(value)
    if kind in (list, tuple):
        return list(value)
    if kind in (dict, MappingProxyType):
        return list(value.items())
    if kind in (set, frozenset):
        return sorted(map(digest_of, value))
    if kind is CodeType:
        return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
    if kind is FunctionType:
        name = value.__globals__.get("__name__"), value.__qualname__
        if owner_of(value.__globals__) is not Owner.USER:
            return [name, value.__code__.co_name, *wrapped_by(value)]
        members = {key: each for key, each in vars(value).items() if key != "pytestmark"}
        defaults = value.__defaults__, value.__kwdefaults__
        return [name, value.__code__, defaults, closure_of(value), members]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget, value.fset, value.fdel]
    if kind is CACHE:
        return [value.__wrapped__, *singleton_in(value)]
    if is_a(value, ModuleType):
        return [vars(value).get("__name__")]
    if is_a(value, type):
        is_leaf = is_named(value) or owner_of(value) is not Owner.USER
        return [value.__module__, value.__qualname__, None if is_leaf else dict(vars(value))]
    if is_mock(value):
        raise TypeError("a mock is like no other")
    if kind in (torch.Tensor, torch.nn.Parameter):
        data = value.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
        return [str(value.dtype), tuple(value.shape), value.requires_grad, data]
    if is_tools(value) or is_a(value, Executor):
        return []
    try:  # What pickle would save.
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else kind.__reduce_ex__(value, 4)
    except Exception:  # One that refuses, such as a lock, is known by its type.
        return [getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced]
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
