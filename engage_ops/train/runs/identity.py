"""What decides a run beside its settings and seed, as digests: the data, and the parts of a user's own."""

import dis
import functools
import hashlib
import inspect
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from engage_ops.model_arguments import unwrapped

from ..data.inputs import edges_of, has_features, node_features

LIBRARIES = ("torch", "torch_geometric", "engage_ops", "numpy", "builtins", "functools")
PLAIN = (bool, int, float, str, bytes, type(None), np.generic, Tensor, np.ndarray)


def digest(values: Iterable[Any]) -> str:
    state = hashlib.sha256()
    for value in values:
        if isinstance(value, dict):
            value = digest([*value, *value.values()])
        if isinstance(value, Tensor):
            value = value.detach().to_dense().cpu()
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
        if isinstance(value, np.ndarray) and value.dtype != object:
            state.update(f"{value.dtype}{value.shape}".encode())
            state.update(np.ascontiguousarray(value))
        else:
            state.update(repr(value.tolist() if isinstance(value, np.ndarray) else value).encode())
    return state.hexdigest()[:32]


def data_digest(data: Data) -> str:
    """Of all that training reads. Stored runs are compared by it, so it must never change."""
    edge_index, weight = edges_of(data)
    x = node_features(data, edge_index, 0) if has_features(data) else data.num_nodes
    others = (data.get(name) for name in ("edge_attr", "edge_type", "node_type"))
    columns = [data.get("columns"), data.get("categories")] if "id_name" in data else [None, None]
    return digest([x, edge_index, data.ptr if isinstance(data, Batch) else None, weight, *others, *columns])


def label_digest(data: Data) -> str:
    """Of all that only evaluation reads."""
    return digest(data.get(name) for name in ("y", "train_mask", "val_mask", "test_mask", "smiles", "rows"))


def version_1_checksum(data: Data, max_degree: int) -> int:
    """What checkpoints of format version 1 hold in place of `data_digest`."""
    edge_index, weight = edges_of(data)
    x, checksum = node_features(data, edge_index, max_degree), 0
    for tensor in (x, edge_index, data.ptr if isinstance(data, Batch) else None, weight):
        if tensor is not None:
            checksum = zlib.crc32(tensor.cpu().contiguous().numpy(), checksum)  # type: ignore[arg-type]
    return checksum


def part_digests(parts: Mapping[str, Any]) -> dict[str, str]:
    """For each of a user's own parts: of its code, and of the numbers and tensors that the code refers to."""
    return {
        kind: digest(_loader_traits(part) if kind == "loader" else _traits(part, set()))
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
    """Lists and dictionaries are passed over: code tends to log and cache in them."""
    if isinstance(value, PLAIN):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _traits(item, seen)
    elif id(value) not in seen and not inspect.ismodule(value):
        seen.add(id(value))
        for item in _ingredients(value):
            yield from _traits(item, seen)


def _ingredients(value: Any) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, value.args, *sorted(value.keywords.items())]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        closed = [cell.cell_contents for cell in value.__closure__ or ()] if _in_library(value) else None
        return _function_ingredients(value) if closed is None else [value.__qualname__, *closed]
    if isinstance(value, CodeType):
        return [sys.version_info[:2], value.co_code, value.co_names, value.co_consts]
    if isinstance(value, type):
        own = [kind for kind in value.__mro__ if not _in_library(kind)]
        members = [member for kind in own for name, member in vars(kind).items() if name != "__doc__"]
        return [value.__name__, *(m for m in members if inspect.isfunction(m) or isinstance(m, (int, float)))]
    if isinstance(value, nn.Module):
        # Whole numbers and tensors are left out: they are shapes, counters and weights.
        module = unwrapped(value)
        options = [v for name, v in vars(module).items() if isinstance(v, (float, str)) and name[0] != "_"]
        return [type(module), module.extra_repr(), getattr(module, "K", None), *options, *module.children()]
    if callable(value):
        return [type(value), *getattr(value, "__dict__", {}).values()]
    return []


def _function_ingredients(function: Any) -> list[Any]:
    code = function.__code__
    # A variable that the function assigns to, such as a count of its calls, is state.
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname.startswith("STORE_")}
    variables = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            variables[name] = cell.cell_contents
    defaults = [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    return [code, *defaults, *(value for name, value in variables.items() if name not in assigned)]


def _in_library(value: Any) -> bool:
    """Such code goes by its name, so that an upgrade does not disown a run."""
    return (value.__module__ or "").partition(".")[0] in LIBRARIES
