"""The graphs that benchmarks run on: synthetic ones of well-known sizes, and real ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

# nodes, edges, feature width, embedding width
SIZES = {
    "cora-size": (2_708, 10_556, 1_433, 512),
    "computers-size": (13_752, 491_722, 767, 512),
    "arxiv-size": (169_343, 2_315_598, 128, 256),
    "collab-size": (372_474, 24_572_158, 1, 64),
    "products-size": (2_449_029, 123_718_280, 100, 128),
}
# The number of nodes in each graph.
BATCHES = {"tiny-graphs": [20] * 5_000, "huge-among-tiny": [20] * 2_500 + [300_000] + [20] * 2_500}
# 10,000 embeddings of width 128 that are hard for a shortlist in low precision. For knn alone.
HARD = {
    "duplicates": lambda z: z * (torch.rand(len(z), 1) < 0.5),
    "far-clusters": lambda z: z / 100 + 1000 * z[torch.randint(10, (len(z),))],
    "heavy-tails": lambda z: z * (3 * torch.randn(len(z), 1)).exp(),
}
# Rows and width of further embeddings, for the search and the loss alone: narrow rows, and mini-batches.
EMBEDDINGS = {
    "13752x64": (13_752, 64),
    "13752x128": (13_752, 128),
    "128x128": (128, 128),
    "4000x128": (4_000, 128),
}
# Nothing was tuned to these. All but the first two and the last are changes to one mid-sized graph.
UNTUNED: dict[str, Callable[[], "Graph"]] = {
    "molecule": lambda: _single(14, 30, 7, 32),
    "50000-graphs": lambda: batch_of(torch.randint(1, 12, (50_000,))),
    "hubs": lambda: _changed(edge_index=lambda e: (5_000 * torch.rand(e.shape) ** 6).long()),
    "shuffled-edges": lambda: _changed(edge_index=lambda e: e[:, torch.randperm(e.size(1))]),
    "odd-widths": lambda: _single(5_003, 100_003, 13, 51),
    "one-column": lambda: _single(5_000, 100_000, 1, 1),
    "int32": lambda: _changed(edge_index=Tensor.int),
    "float16": lambda: _changed(x=Tensor.half, z=Tensor.half),
    "sliced": lambda: _changed(x=lambda x: x[:, ::2], z=lambda z: z[:, 1:], edge_index=lambda e: e[:, ::2]),
    "ten-times": lambda: _single(50_000, 1_000_000, 96, 64),
}
REAL = ("Cora", "Computers", "NCI1", "REDDIT-BINARY")


@dataclass
class Graph:
    x: Tensor
    edge_index: Tensor
    z: Tensor
    ptr: Tensor | None = None

    @cached_property
    def scores(self) -> Tensor:
        return torch.rand(len(self.x), device=self.x.device)

    @cached_property
    def neighbors(self) -> Tensor:
        """Random, so that every neighbour is a cache miss."""
        rows = len(self.x) if self.ptr is None else len(self.ptr) - 1
        return torch.randint(rows, (rows, 4), device=self.x.device)


def load(name: str, root: Path | None, device: torch.device) -> Graph:
    torch.manual_seed(0)
    if name in REAL:
        return _real(name, root, device)
    with device:
        if name in UNTUNED:
            return UNTUNED[name]()
        if name in HARD or name in EMBEDDINGS:
            z = (
                HARD[name](torch.randn(10_000, 128))
                if name in HARD
                else torch.randn(EMBEDDINGS[name]).relu_()
            )
            return Graph(z, torch.empty(2, 0, dtype=torch.int64), z)
        return batch_of(torch.tensor(BATCHES[name])) if name in BATCHES else _single(*SIZES[name])


def _single(nodes: int, edges: int, features: int, width: int) -> Graph:
    """Sorted sources and uniform targets."""
    edge_index = torch.randint(nodes, (2, edges))
    edge_index[0] = torch.repeat_interleave(edge_index[0].bincount())
    return Graph(torch.randn(nodes, features), edge_index, torch.randn(nodes, width).relu_())


def _changed(**changes: Callable[[Tensor], Tensor]) -> Graph:
    graph = _single(5_000, 100_000, 96, 64)
    return replace(graph, **{name: change(getattr(graph, name)) for name, change in changes.items()})


def batch_of(sizes: Tensor) -> Graph:
    """Four edges from each node, within its graph."""
    ptr = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
    nodes = int(ptr[-1])
    sources = torch.arange(nodes).repeat_interleave(4)
    graph = torch.repeat_interleave(sizes)[sources]
    targets = ptr[graph] + torch.randint(2**31, sources.shape) % sizes[graph]
    return Graph(torch.randn(nodes, 37), torch.stack([sources, targets]), torch.randn(nodes, 64).relu_(), ptr)


@torch.no_grad()
def _real(name: str, root: Path | None, device: torch.device) -> Graph:
    """A real graph, with the embeddings of a freshly initialised two-layer encoder."""
    from torch_geometric.data import Batch
    from torch_geometric.datasets import Amazon, Planetoid, TUDataset
    from torch_geometric.nn import GCN, GIN

    if name in ("Cora", "Computers"):
        data = (Planetoid if name == "Cora" else Amazon)(str(root), name)[0]
        encoder = GCN(data.num_features, 512, num_layers=2)
    else:
        data = Batch.from_data_list(list(TUDataset(str(root), name)))
        data.x = torch.ones(data.num_nodes, 1) if data.x is None else data.x
        encoder = GIN(data.num_features, 64, num_layers=2)
    data = data.to(device)
    z = encoder.to(device)(data.x, data.edge_index).relu_()
    return Graph(data.x, data.edge_index, z, getattr(data, "ptr", None))
