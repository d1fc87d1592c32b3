"""The shipped settings: for the paper's data sets by name, and for any other data by its size."""

# ruff: noqa: C408 (settings read best as the keywords that they are)

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch_geometric.data import Batch, Data

from ..data.datasets import NODE_LEVEL, canonical_name
from .parts import CUSTOM
from .presets import OBJECTIVE_DEFAULTS, Values
from .settings import Settings
from .spelling import match_name

NODE_DEFAULTS: Values = dict(
    encoder="gcn", widths=(512,), hops=2, batch_size=1024, temperature=0.4, lambda_e=2, lambda_f=2, refresh=10
)
GRAPH_DEFAULTS: Values = dict(
    encoder="gin", widths=(32, 32, 32), readout="mean-size", batch_size=128, epochs=20, max_degree=64
)
# Heavy masking makes a molecule another molecule, so most of its atoms and bonds stay in both views.
MOLECULE_DEFAULTS: Values = dict(
    widths=(256,) * 3, epochs=5, warmup=0, lambda_e=-2, lambda_f=-2, temperature=0.1
)
LARGE_GRAPH = 100_000  # nodes; above this, a graph is always sampled
# From about this many edges, where a node counts as eight, a sampled step is faster than one on all of them.
SAMPLING_PAYS = 1_500_000
FANOUT = (10, 5)
# Embeddings narrow to stay within this many values, down to a width of 256. Width is worth more than a point.
EMBEDDING_VALUES = 300_000_000
TWICE, ONCE = 35, 70  # epochs between refreshes, for so many in a run

_AMAZON: Values = dict(widths=(1024,), hops=1, activation="prelu", temperature=0.2, refresh=25) | dict(
    warmup=0, lambda_f=-2, feature_drop=0.1
)

# What differs from the defaults of the level. A key such as "Cora gat" or "Cora simsiam" adds to "Cora".
TUNED: dict[str, Values] = {
    # Chosen by validation accuracy on seeds that the tables do not use.
    "Cora": dict(epochs=200, activation="prelu"),
    **{f"Cora {objective}": dict(epochs=100) for objective in ("jse", "bgrl", "cca-ssg", "lagraph")},
    "Cora gat": dict(heads=4, activation="elu", head_width=64, epochs=100),
    "CiteSeer": dict(epochs=50, temperature=0.9, weight_decay=1e-3, edge_drop=0.5, feature_drop=0.6),
    "CiteSeer gcn": dict(widths=(1024,), epochs=30, warmup=0),
    "CiteSeer gat": dict(widths=(512,)),
    "CiteSeer simsiam": dict(epochs=30, lr=3e-3),
    "Photo": _AMAZON,
    "Photo gcn": dict(epochs=300, temperature=0.3, lambda_f=-0.5),
    "Photo gat": dict(epochs=50),
    "Computers": _AMAZON,
    "Computers gcn": dict(epochs=600),
    **{f"{name} simsiam": dict(epochs=100, lr=1e-4, lambda_f=-2) for name in ("Photo", "Computers")},
    "PROTEINS": dict(
        widths=(64,) * 3, readout="mean-size", lr=1e-2, epochs=15, warmup=0, lambda_e=-2, lambda_f=3
    ),
    "PTC_MR": dict(widths=(512,) * 6, readout="mean", lr=1e-6, epochs=5, lambda_e=2, lambda_f=3),
    "NCI1": dict(widths=(256,) * 6, readout="asinh", lr=1e-4, epochs=2, warmup=0)
    | dict(lambda_e=-2, lambda_f=-2, undirected=False),
    "COLLAB": dict(widths=(256,), readout="mean-size", epochs=3, lambda_e=-1, lambda_f=-1),
    "DD": dict(widths=(64, 64), readout="mean-size", epochs=5, lambda_e=-1, lambda_f=3),
    "REDDIT-BINARY": dict(readout="asinh", lr=1e-4, epochs=5, lambda_e=-1, lambda_f=-2, max_degree=0),
    "IMDB-BINARY": dict(readout="sum", max_degree=135, lr=1e-2),
    # Untested starting points: the models that the paper's authors released.
    "WikiCS": dict(widths=(4096, 512), hops=1, head_width=512, lr=1e-5, temperature=0.7, epochs=200)
    | dict(batch_size=0, lambda_e=-3, lambda_f=-3),
    "REDDIT-MULTI-5K": dict(widths=(64, 64), readout="sum", lr=1e-4, lambda_e=3, lambda_f=-3, max_degree=0),
}


def tuned_settings(dataset: str, encoder: str | None = None, objective: str = "simclr") -> Values:
    """What `engage train` uses for one of the paper's data sets, as keywords for `Trainer`."""
    name = match_name("tuned data set", canonical_name(dataset), (key for key in TUNED if " " not in key))
    values = _level_defaults(name in NODE_LEVEL, encoder) | TUNED[name] | {"objective": objective.lower()}
    values |= OBJECTIVE_DEFAULTS.get(values["objective"], {})
    for part in (values["encoder"], values["objective"]):
        values |= TUNED.get(f"{name} {part}", {})
    if values["encoder"] in ("gin", "gine"):
        values.pop("activation", None)  # GIN has no choice of it
    return values


def default_settings(
    data: Data | None, chosen: Mapping[str, Any], dataset: str | None = None, own_loader: bool = False
) -> Values:
    """What suits `data`, or the `dataset` of that name if it is tuned, given the chosen parts."""
    if dataset in TUNED:
        return tuned_settings(dataset, chosen.get("encoder"), chosen.get("objective", "simclr"))
    assert data is not None
    node_level = not isinstance(data, Batch)
    values = _level_defaults(node_level, chosen.get("encoder"))
    if not node_level and "smiles" in data:
        values |= MOLECULE_DEFAULTS
    if not node_level and "encoder" not in chosen and _has_edge_features(data):
        values["encoder"] = "gine"
    values |= OBJECTIVE_DEFAULTS.get(chosen.get("objective", "simclr"), {})
    if node_level:
        values |= _by_size(data, chosen, own_loader)
    if data.x is None:
        values["max_degree"] = GRAPH_DEFAULTS["max_degree"]
    # A user's own encoder expects the user's own features, and a choice of max_degree asks for degrees.
    wants_degrees = data.x is None and node_level and ("max_degree" in chosen or own_loader)
    values["features"] = "given" if values["encoder"] == CUSTOM or wants_degrees else "fitted"
    return values


def sampled_defaults(nodes: int) -> Values:
    """As many epochs as on a whole graph. Together they take each node once, or more often on few nodes."""
    steps = nodes / (NODE_DEFAULTS["batch_size"] * Settings.epochs)
    return dict(fanout=FANOUT, epoch_steps=max(1, round(steps)), refresh=ONCE)


def _by_size(data: Data, chosen: Mapping[str, Any], own_loader: bool) -> Values:
    nodes, large = data.num_nodes, data.num_nodes > LARGE_GRAPH
    # Scoring costs more with every node, and the loss of a step does not.
    values: Values = dict(refresh=min(max(nodes // 1000, NODE_DEFAULTS["refresh"]), TWICE))
    if not chosen.get("fanout", True):
        return values
    if large:
        wide = chosen.get("encoder", "gcn") == "gcn"  # the others store more for each node
        values["widths"] = (min(max(EMBEDDING_VALUES // nodes // 64 * 64, 256), 512) if wide else 256,)
    if own_loader or "epochs" in chosen:  # an epoch that a user counts is a pass over all nodes
        return values | (dict(fanout=FANOUT, epochs=3, refresh=1) if large else {})
    if large or ("fanout" not in chosen and data.num_edges + 8 * nodes > SAMPLING_PAYS):
        values |= sampled_defaults(nodes)
    return values


def version_1_defaults(data: Data) -> Values:
    """The defaults that have changed since format version 1, so that a run that had them can resume."""
    values: Values = dict(features="given", guide="sam")
    if isinstance(data, Batch):
        values |= dict(encoder="gin", readout="sum")
        if "smiles" in data:
            values |= dict(widths=(32,) * 3, epochs=20, warmup=0.3, lambda_e=0, lambda_f=0, temperature=0.7)
    else:
        large = data.num_nodes > LARGE_GRAPH
        values |= dict(refresh=10, epoch_steps=0, epochs=3 if large else 100, fanout=FANOUT if large else ())
        values |= dict(widths=(256,)) if large else {}
    return values


def _has_edge_features(data: Data) -> bool:
    """A TU set's one-hot labels do not count: programs call its encoder as `encoder(x, edge_index)`."""
    attr = data.edge_attr
    if not isinstance(attr, Tensor) or not attr.numel() or len(attr) != data.num_edges:
        return False
    rows = attr.to_dense().reshape(len(attr), -1)
    one_hot = attr.is_floating_point() and ((rows == 0) | (rows == 1)).all() and (rows.sum(1) == 1).all()
    return "smiles" in data or not one_hot


def _level_defaults(node_level: bool, encoder: str | None) -> Values:
    values = dict(NODE_DEFAULTS if node_level else GRAPH_DEFAULTS)
    if encoder is not None:
        values["encoder"] = encoder.lower()
    if node_level and values["encoder"] != "gcn":
        values |= {"widths": (256, 256), "hops": 1}  # only GCN propagates more than once in a layer
    return values
