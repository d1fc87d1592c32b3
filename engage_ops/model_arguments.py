"""What a user's model gets beside `x` and `edge_index`: those optional arguments that its `forward` names."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

# Each has a row for every edge, or for every node, so a subgraph or a view takes only its own rows.
EDGE_ARGUMENTS = ("edge_weight", "edge_attr", "edge_type")
NODE_ARGUMENTS = ("batch", "node_type")


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside `torch.compile` or `DistributedDataParallel`, whose own `forward` names nothing."""
    if isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model  # type: ignore[arg-type]


def named_arguments(model: nn.Module) -> tuple[str, ...]:
    """The optional arguments that `model` takes."""
    names = inspect.signature(unwrapped(model).forward).parameters
    return tuple(name for name in EDGE_ARGUMENTS + NODE_ARGUMENTS if name in names)


def accepted(model: nn.Module, available: Mapping[str, Any]) -> dict[str, Any]:
    """Those optional arguments that are available and that `model` takes."""
    return {name: available[name] for name in named_arguments(model) if available.get(name) is not None}
