"""The built-in parts, by name. What a part supports is an attribute of the part itself."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

CUSTOM = "custom"  # the name that settings give a part of the user's own


class Registry(Mapping[str, Any]):
    """Imports a part when it is looked up, so that the command's help can name them all without PyG."""

    def __init__(self, folder: str, places: dict[str, str]) -> None:
        self._places = {name: f"engage_ops.train.{folder}.{place}" for name, place in places.items()}
        self._parts: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._parts:
            self._parts[name] = resolve_name(self._places[name])
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


ENCODERS = Registry("encoders", {"gcn": "gcn:GCN", "gat": "gat:GAT", "gin": "gin:GIN", "gine": "gine:GINE"})
OBJECTIVES = Registry(
    "objectives",
    {
        "simclr": "simclr:SimCLR",
        "simsiam": "simsiam:SimSiam",
        "jse": "jse:JSE",
        "bgrl": "bgrl:BGRL",
        "cca-ssg": "cca_ssg:CCASSG",
        "lagraph": "lagraph:LaGraph",
    },
)
GUIDES = Registry(
    "guides",
    {
        "sam": "built_in:sam",
        "heatmap": "built_in:heatmap",
        "even": "built_in:even",
        "random": "built_in:random",
        "shuffled": "built_in:shuffled_sam",
        "degree": "built_in:degree",
        "pagerank": "built_in:pagerank",
    },
)
VIEWS = Registry(
    "views",
    {
        "mask": "draw:MASK",
        "adaptive": "draw:ADAPTIVE",
        "hide-nodes": "draw:HIDE_NODES",
        "drop-nodes": "draw:DROP_NODES",
        "subgraph": "draw:SUBGRAPH",
        "diffusion": "draw:DIFFUSION",
        "clean": "draw:CLEAN",
    },
)
# Those that a user can replace by their own.
PARTS = {"encoder": ENCODERS, "objective": OBJECTIVES, "guide": GUIDES}
