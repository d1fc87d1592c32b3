"""Published methods as combinations of an objective and two views. docs/methods.md lists the departures."""

# ruff: noqa: C408 (settings read best as the keywords that they are)

from typing import Any

from .parts import VIEWS

Values = dict[str, Any]

# What an objective needs in place of SimCLR's settings, whatever the data.
OBJECTIVE_DEFAULTS: dict[str, Values] = {"lagraph": dict(regularization=0.1)}

_LOCAL_GLOBAL = dict(objective="jse", view1="clean", view2="clean")
METHODS: dict[str, Values] = {
    "GRACE": dict(objective="simclr"),
    "GCA": dict(objective="simclr", view1="adaptive", view2="adaptive", guide="degree", warmup=0.0),
    "GraphCL": dict(objective="simclr", view1="drop-nodes", view2="subgraph", temperature=0.8),
    "DGI": _LOCAL_GLOBAL,
    "InfoGraph": _LOCAL_GLOBAL,
    "MVGRL": dict(objective="jse", view1="clean", view2="diffusion", encoder="gcn"),
    "BGRL": dict(objective="bgrl"),
    "CCA-SSG": dict(objective="cca-ssg"),
    "LaGraph": dict(objective="lagraph", view1="clean", view2="hide-nodes"),
}


def method_settings(method: str, guide: str | None = None) -> Values:
    """A method with its own views or, given another guide, with views that this guide steers."""
    own = dict(guide="random", view1="mask", view2="mask") | METHODS[method]
    steerable = own["guide"] == "random" and VIEWS[own["view1"]].guided and VIEWS[own["view2"]].guided
    if guide in (None, own["guide"]) or steerable:
        return own
    return {name: value for name, value in own.items() if name not in ("view1", "view2", "warmup")}
