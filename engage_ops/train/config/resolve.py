"""From what a user chose to complete settings and a device. Nothing else combines settings."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import torch
from torch_geometric.data import Batch, Data

from .parts import CUSTOM, ENCODERS, PARTS, VIEWS
from .presets import METHODS, Values, method_settings
from .settings import Settings
from .spelling import match_name
from .tuned import default_settings

OWN_KINDS: dict[str, Any] = {"encoder": torch.nn.Module, "objective": type, "guide": Callable}


def resolve_settings(
    data: Data | None,
    chosen: Mapping[str, Any],
    dataset: str | None = None,
    stored: Settings | None = None,
    own_loader: bool = False,
) -> Settings:
    """The user's choices, then their method's, then the defaults for a tuned `dataset` or else for `data`.

    A run that continues has its `stored` settings in place of the defaults, which a release may change.
    """
    chosen = checked_choices(chosen)
    if stored is not None:
        return replace(stored, **chosen)
    settings = Settings.from_dict(default_settings(data, chosen, dataset, own_loader) | chosen)
    if not (VIEWS[settings.view1].guided or VIEWS[settings.view2].guided):
        if chosen.get("guide", "random") != "random":
            raise ValueError(
                f"guide '{settings.guide}' would have no effect: the views {settings.view1} and "
                f"{settings.view2} ignore scores. Leave the guide out, or choose a view such as mask."
            )
        settings = replace(settings, guide="random")
    _refuse_unused(settings, chosen, data)
    return settings


def checked_choices(chosen: Mapping[str, Any]) -> Values:
    """The choices in their standard spelling, with a `method` replaced by its settings. Needs no data."""
    known = [*asdict(Settings()), "method"]
    values = {
        match_name("setting", name, known): value for name, value in chosen.items() if value is not None
    }
    for kind in PARTS.keys() & values.keys():
        part = values[kind]
        if not isinstance(part, (str, OWN_KINDS[kind])):
            raise TypeError(f"{kind} must be a name or a {OWN_KINDS[kind].__name__}, got {part!r}")
        values[kind] = match_name(kind, part, PARTS[kind]) if isinstance(part, str) else CUSTOM
    if "method" in values:
        method = match_name("method", values.pop("method"), METHODS)
        values = method_settings(method, values.get("guide")) | values
    checked = Settings.from_dict(values)
    return {name: getattr(checked, name) for name in values}


def _refuse_unused(settings: Settings, chosen: Values, data: Data | None) -> None:
    """A run's record must not describe a model other than the one that was trained."""
    unused = {}
    if data is not None and not isinstance(data, Batch):
        unused["readout"] = "the nodes of a single graph are not pooled"
    if settings.encoder != CUSTOM:
        for name in chosen.keys() - set(ENCODERS[settings.encoder].own_settings):
            if users := [encoder for encoder, kind in ENCODERS.items() if name in kind.own_settings]:
                unused[name] = (
                    f"it is a setting of {' and '.join(users)}, and the encoder is {settings.encoder}"
                )
    for name, reason in unused.items():
        if name in chosen and chosen[name] != getattr(Settings, name):
            raise ValueError(f"{name}={chosen[name]} would have no effect: {reason}")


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
