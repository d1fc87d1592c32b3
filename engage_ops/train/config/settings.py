"""Everything that decides the result of a run, apart from the data and the seed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, get_args, get_origin

from .parts import VIEWS
from .spelling import match_name

Rule = tuple[str, Callable[[Any], bool]]

POSITIVE: Rule = ("positive", lambda value: 0 < value < math.inf)
NOT_NEGATIVE: Rule = ("0 or more", lambda value: 0 <= value < math.inf)
FRACTION: Rule = ("between 0 and 1", lambda value: 0 <= value <= 1)
NUMBER: Rule = ("a number", lambda value: not math.isnan(value))
ALL_OR_SEVERAL: Rule = ("0 (all) or at least 2", lambda value: value == 0 or value >= 2)
SIZES: Rule = ("one or more positive integers", lambda values: len(values) > 0 and min(values) > 0)
OPTIONAL_SIZES: Rule = ("positive integers", lambda values: all(value > 0 for value in values))


def _setting(default: Any, doc: str, rule: Rule | None = None, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"doc": doc, "rule": rule, "choices": choices})


@dataclass(frozen=True)
class Settings:
    """The settings of a run. `Trainer` takes each as a keyword, and `engage train` as a flag.

    Stored runs name every setting, and a setting that they lack takes the default here. So a new setting's
    default must keep the behaviour from before it existed; better values belong in `tuned.py`.
    """

    encoder: str = _setting("gcn", "the network that is trained")
    objective: str = _setting("simclr", "the loss and its heads")
    guide: str = _setting("sam", "where the node scores that guide the views come from")

    widths: tuple[int, ...] = _setting((512, 256), "output width of each layer", SIZES)
    activation: str = _setting("relu", "GCN's and GAT's activation", choices=("relu", "prelu", "elu"))
    hops: int = _setting(1, "propagation steps in each GCN layer", POSITIVE)
    heads: int = _setting(1, "attention heads in each GAT layer", POSITIVE)
    readout: str = _setting(
        "sum", "how a graph's nodes are pooled", choices=("sum", "mean", "mean-size", "asinh")
    )
    head_width: int = _setting(128, "width of the objective's heads", POSITIVE)
    features: str = _setting(
        "given", "fitted: scaled, filled in and one-hot, or positions if none", choices=("given", "fitted")
    )
    max_degree: int = _setting(
        0, "without features, nodes get their one-hot degree up to this; 0 gives a constant", NOT_NEGATIVE
    )

    epochs: int = _setting(100, "passes over the data; 0 leaves the encoder untrained", NOT_NEGATIVE)
    lr: float = _setting(1e-3, "Adam's learning rate", POSITIVE)
    weight_decay: float = _setting(1e-5, "Adam's weight decay", NOT_NEGATIVE)
    temperature: float = _setting(0.7, "SimCLR's temperature", POSITIVE)
    regularization: float = _setting(1e-3, "weight of CCA-SSG's and LaGraph's second term", NOT_NEGATIVE)
    target_decay: float = _setting(0.99, "how slowly BGRL's target encoder follows", FRACTION)

    view1: str = _setting("mask", "the kind of the first view", choices=tuple(VIEWS))
    view2: str = _setting("mask", "the kind of the second view", choices=tuple(VIEWS))
    node_drop: float = _setting(0.2, "share of the nodes that a view samples away or hides", FRACTION)
    lambda_e: float = _setting(0.0, "edges scoring above mean + lambda_e * std stay in both views", NUMBER)
    lambda_f: float = _setting(0.0, "the same for the features of nodes", NUMBER)
    k: int = _setting(4, "nearest neighbours that smooth SAM", NOT_NEGATIVE)
    search_rows: int = _setting(
        0,
        "SAM looks for neighbours among this many nodes or graphs; 0 bounds it by their number",
        NOT_NEGATIVE,
    )
    per_graph: bool = _setting(False, "one threshold per graph instead of one per batch")
    undirected: bool = _setting(True, "both directions of an edge share one draw")
    refresh: int = _setting(5, "epochs between two computations of the scores", POSITIVE)
    warmup: float = _setting(0.3, "share of the epochs that use random views first", FRACTION)
    edge_drop: float = _setting(0.4, "share of the edges that a random view drops", FRACTION)
    feature_drop: float = _setting(0.4, "share of the feature columns that a random view drops", FRACTION)

    batch_size: int = _setting(0, "graphs or nodes in the loss of one step; 0 is all", ALL_OR_SEVERAL)
    fanout: tuple[int, ...] = _setting(
        (), "train on subgraphs, sampling this many neighbours at each hop", OPTIONAL_SIZES
    )
    epoch_steps: int = _setting(
        0, "with fanout, the most steps in an epoch; 0 covers every node", NOT_NEGATIVE
    )
    precision: str = _setting("float32", "type of the dense products", choices=("float32", "bfloat16"))
    recompute: bool = _setting(False, "save memory by computing each layer again in the backward pass")
    cuda_graph: bool = _setting(True, "on a GPU, replay steps as CUDA graphs where they can be")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _convert(setting.name, getattr(self, setting.name), setting.type)
            if setting.metadata["choices"]:
                value = match_name(setting.name, value, setting.metadata["choices"])
            if setting.metadata["rule"]:
                expected, holds = setting.metadata["rule"]
                if not holds(value):
                    raise ValueError(f"{setting.name} must be {expected}, got {value}")
            object.__setattr__(self, setting.name, value)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Settings":
        known = [setting.name for setting in fields(cls)]
        return cls(**{match_name("setting", name, known): value for name, value in values.items()})

    def differences(self, new: "Settings", more_epochs: bool = False) -> list[str]:
        """A phrase for each change that would alter a result. With `more_epochs`, a run may be extended."""
        free = ("recompute", "cuda_graph", *(["epochs"] if more_epochs and new.epochs > self.epochs else []))
        names = (setting.name for setting in fields(self) if setting.name not in free)
        pairs = ((name, getattr(self, name), getattr(new, name)) for name in names)
        return [f"{name} was {was}, now {now}" for name, was, now in pairs if was != now]


def _convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as a plain Python `kind`, so that it can be stored and compared."""
    if get_origin(kind) is tuple:
        if not isinstance(value, (tuple, list)):
            raise TypeError(f"{name} must be a list of integers, got {value!r}")
        return tuple(_convert(name, item, get_args(kind)[0]) for item in value)
    accepted = {int: Integral, float: Real}.get(kind, kind)
    if not isinstance(value, accepted):
        raise TypeError(f"{name} must be of type {kind.__name__}, got {value!r}")
    return kind(value)
