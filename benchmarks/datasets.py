"""What the trainer is timed on: real data sets, or random ones of their size where they are not at hand."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch_geometric.data import Data
from torch_geometric.utils import one_hot, remove_self_loops, to_undirected

from benchmarks import inputs
from engage_ops.train import load_dataset


class Shape(NamedTuple):
    graphs: int
    nodes: int
    edges: int
    features: int  # one-hot in a set of graphs
    density: float = 0  # of a single graph's features


REAL = {
    "Cora": Shape(1, 2_708, 10_556, 1_433, 0.013),
    "CiteSeer": Shape(1, 3_327, 9_104, 3_703, 0.009),
    "Photo": Shape(1, 7_650, 238_162, 745, 0.35),
    "Computers": Shape(1, 13_752, 491_722, 767, 0.35),
    "PROTEINS": Shape(1_113, 43_471, 162_088, 3),
    "IMDB-BINARY": Shape(1_000, 19_773, 193_062, 0),
    "NCI1": Shape(4_110, 122_747, 265_506, 37),
    "REDDIT-BINARY": Shape(2_000, 859_254, 1_991_016, 0),
    "COLLAB": Shape(5_000, 372_474, 24_572_158, 0),
    "MUTAG": Shape(188, 3_371, 7_442, 7),
    "PTC_MR": Shape(344, 4_915, 10_108, 18),
    "DD": Shape(1_178, 334_925, 1_686_092, 89),
}
SYNTHETIC = {
    **{f"{count}-nodes": Shape(1, count, 10 * count, 128, 1) for count in (100, 1_000, 10_000)},
    **{f"{count}-graphs": Shape(count, 25 * count, 55 * count, 16) for count in (100, 1_000, 10_000)},
}
NAMES = [*REAL, *SYNTHETIC, *inputs.UNTUNED]


def load(name: str, root: Path | None, first: int | None = None) -> tuple[str, Sequence[Data]]:
    """The graphs, or the `first` of them, and a label that says what they are. Nothing is downloaded."""
    if name in inputs.UNTUNED:
        graphs = _as_data_list(inputs.load(name, None, torch.device("cpu")))
    elif name in SYNTHETIC:
        graphs = _random(SYNTHETIC[name])
    elif root is not None and (root / name / "raw").is_dir():
        graphs = load_dataset(name, root)
    else:
        name, graphs = f"random, of {name}'s size", _random(REAL[name])
    return (f"{name}, first {first:,}", graphs[:first]) if first and first < len(graphs) else (name, graphs)


def _random(shape: Shape) -> list[Data]:
    """Undirected, with uniform neighbours. Repeated edges are merged, so small dense graphs get fewer."""
    torch.manual_seed(0)
    shares = torch.empty(shape.graphs).log_normal_(std=0.6)
    sizes = (shape.nodes * shares / shares.sum()).round().long().clamp(min=2)
    ptr, batch = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]), torch.repeat_interleave(sizes)
    sources = torch.randint(len(batch), (shape.edges // 2,))
    targets = ptr[batch[sources]] + torch.randint(2**31, sources.shape) % sizes[batch[sources]]
    edge_index = to_undirected(remove_self_loops(torch.stack([sources, targets]))[0])
    if shape.graphs == 1:
        x = torch.rand(len(batch), shape.features)
        return [Data(x * (torch.rand_like(x) < shape.density), edge_index)]
    width = max(shape.features, 1)
    x = one_hot(torch.randint(width, batch.shape), width)
    graphs = _as_data_list(inputs.Graph(x, edge_index, x, ptr))
    return graphs if shape.features else [Data(None, g.edge_index, num_nodes=g.num_nodes) for g in graphs]


def _as_data_list(graph: inputs.Graph) -> list[Data]:
    if graph.ptr is None:
        return [Data(graph.x, graph.edge_index)]
    rows = graph.x.split(graph.ptr.diff().tolist())
    edges = graph.edge_index.tensor_split(torch.searchsorted(graph.edge_index[0], graph.ptr[1:-1]), dim=1)
    return [
        Data(x, ends - first) for x, ends, first in zip(rows, edges, graph.ptr[:-1].tolist(), strict=True)
    ]
