"""Tells a user's own guide, objective, encoder or loader from another, so that no run resumes another's.

A part is known by its code and by the values that the code refers to. What it changes as it runs is state,
and is passed over, as are lists and dictionaries, in which code tends to log and cache.
"""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch_geometric.data import Data

from engage_ops.model_arguments import unwrapped

from .identity import digest

OURS = ("engage_ops", "torch", "torch_geometric")  # libraries wherever they are installed
PLAIN = (bool, int, float, str, bytes, type(None), np.generic, Tensor, np.ndarray)


def part_digests(parts: Mapping[str, Any]) -> dict[str, str]:
    # The encoder's weights are what is being learnt. Those of a model that a guide consults do count.
    encoder = parts.get("encoder", nn.Module())
    learnt = {id(tensor) for tensor in (*encoder.parameters(), *encoder.buffers())}
    return {
        kind: digest(_loader_traits(part) if kind == "loader" else _traits(part, set(learnt)))
        for kind, part in parts.items()
    }


def _loader_traits(loader: Any) -> list[Any]:
    sampler = getattr(loader, "node_sampler", None)
    steps = len(loader) if isinstance(loader, Sized) else None
    return [
        type(loader).__name__,
        steps,
        getattr(loader, "batch_size", None),
        getattr(sampler, "num_neighbors", None),
    ]


def _traits(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen or inspect.ismodule(value) or nn.parameter.is_lazy(value):
        return
    if isinstance(value, PLAIN):
        yield value
        return
    if not isinstance(value, tuple):  # those are made on the way, and their ids are used again
        seen.add(id(value))
    for item in _ingredients(value):
        yield from _traits(item, seen)


def _ingredients(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, *sorted(value.keywords.items())]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        return _function_ingredients(value)
    if isinstance(value, CodeType):
        return [sys.version_info[:2], value.co_code, value.co_names, value.co_consts]
    if isinstance(value, type):
        members = _own_members(value).values()
        return [value.__name__, *(m for m in members if inspect.isfunction(m) or isinstance(m, (int, float)))]
    if isinstance(value, Data):
        return sorted(value.to_dict().items())
    if isinstance(value, nn.Module):
        module = unwrapped(value)
        attributes = _settled_attributes(module)
        if _in_library(type(module)):  # a release may add flags and sizes
            attributes = {k: v for k, v in attributes.items() if isinstance(v, (float, str)) or k == "K"}
        options = [v for name, v in attributes.items() if name != "training" and name[0] != "_"]
        tensors = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        return [type(module), module.extra_repr(), *options, *tensors, *module.children()]
    if callable(value) or not _in_library(type(value)):
        return [type(value), *_settled_attributes(value).values()]
    return []


def _function_ingredients(function: Any) -> list[Any]:
    code, variables = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            variables[name] = cell.cell_contents
    if _in_library(function):
        return [function.__qualname__, *variables.values()]
    variables |= {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    defaults, assigned = (
        [function.__defaults__, *(function.__kwdefaults__ or {}).values()],
        _assigned(function),
    )
    return [code, *defaults, *(value for name, value in variables.items() if name not in assigned)]


def _settled_attributes(instance: Any) -> dict[str, Any]:
    """Those that no method but `__init__` assigns to."""
    methods = [
        m for name, m in _own_members(type(instance)).items() if inspect.isfunction(m) and name != "__init__"
    ]
    state = set().union(*map(_assigned, methods))
    return {name: value for name, value in getattr(instance, "__dict__", {}).items() if name not in state}


def _own_members(kind: type) -> dict[str, Any]:
    own = [base for base in reversed(kind.__mro__) if not _in_library(base)]
    return {name: member for base in own for name, member in vars(base).items() if name != "__firstlineno__"}


def _assigned(function: Any) -> set[Any]:
    return {step.argval for step in dis.get_instructions(function) if step.opname.startswith("STORE_")}


def _in_library(value: Any) -> bool:
    """Such code goes by its name, so that an upgrade does not disown a run."""
    package = (value.__module__ or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in OURS or package in sys.stdlib_module_names or "-packages" in file
