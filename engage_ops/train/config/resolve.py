"""From what a user chose to complete settings and a device."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch_geometric.data import Data

from ..encoders.stacks import ENCODERS
from ..guides.built_in import GUIDES
from ..objectives import OBJECTIVES
from .presets import METHODS, method_settings
from .settings import Settings
from .spelling import match_name
from .tuned import default_settings

PARTS: dict[str, Mapping[str, Any]] = {"encoder": ENCODERS, "objective": OBJECTIVES, "guide": GUIDES}
OWN_KINDS: dict[str, Any] = {"encoder": torch.nn.Module, "objective": type, "guide": Callable}
CUSTOM = "custom"  # the name that settings give a part of the user's own


def resolve_settings(data: Data, chosen: Mapping[str, Any], dataset: str | None = None) -> Settings:
    """The user's choices, and for the rest the defaults that suit `data`."""
    chosen = {name: value for name, value in chosen.items() if value is not None}
    for kind in PARTS.keys() & chosen.keys():
        part = chosen[kind]
        if not isinstance(part, (str, OWN_KINDS[kind])):
            raise TypeError(f"{kind} must be a name or a {OWN_KINDS[kind].__name__}, got {part!r}")
        chosen[kind] = match_name(kind, part, PARTS[kind]) if isinstance(part, str) else CUSTOM
    chosen = with_method(chosen)
    return Settings.from_dict(default_settings(data, chosen, dataset) | chosen)


def with_method(chosen: dict[str, Any]) -> dict[str, Any]:
    """Replaces a chosen `method` by its settings, which the other choices override."""
    if "method" not in chosen:
        return chosen
    preset = method_settings(match_name("method", chosen["method"], METHODS), chosen.get("guide"))
    return preset | {name: value for name, value in chosen.items() if name != "method"}


def resolve_device(name: str | torch.device | None) -> torch.device:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).strip().lower().partition(":")
    if match_name("device", kind, ("cpu", "cuda")) == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count()
    if count == 0 or (index and not (index.isdigit() and int(index) < count)):
        raise ValueError(f"device '{name}' is not available: torch finds {count} CUDA device(s)")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())
