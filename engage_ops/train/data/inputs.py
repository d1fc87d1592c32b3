"""Checks a user's PyG data, and turns it into a `Graph`."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset
from torch_geometric.utils import degree, one_hot, to_edge_index

from .graph import Graph

GraphData: TypeAlias = Data | Dataset | Sequence[Data]


def collate(data: GraphData) -> Data:
    """A `Data` for a single graph, whose nodes are embedded, or a `Batch` of several graphs."""
    if isinstance(data, Data):
        return data
    if not isinstance(data, (Dataset, Sequence)) or isinstance(data, str):
        raise TypeError(
            f"data must be a PyG Data, Batch, data set or list of Data, got {type(data).__name__}"
        )
    graphs = list(data)
    if not graphs:
        raise ValueError("the data set has no graphs")
    for graph in graphs:
        if not isinstance(graph, Data):
            raise TypeError(f"each graph must be a homogeneous PyG Data, got {type(graph).__name__}")
    return graphs[0] if len(graphs) == 1 else Batch.from_data_list(graphs)


def to_graph(data: Data, max_degree: int = 0) -> Graph:
    """`data` with float32 features. If it has none: one-hot degrees up to `max_degree`, or a constant."""
    num_nodes = data.num_nodes
    if not num_nodes:
        raise ValueError("the data has no nodes")
    edge_index, edge_weight = _edges(data)
    if edge_index.numel() and not 0 <= edge_index.min() <= edge_index.max() < num_nodes:
        raise ValueError(
            f"edge_index must hold nodes 0 to {num_nodes - 1}, "
            f"got {int(edge_index.min())} to {int(edge_index.max())}"
        )
    if data.x is None or data.x.numel() == 0:
        degrees = degree(edge_index[1], num_nodes, dtype=torch.long)
        x = one_hot(degrees.clamp(max=max_degree), max_degree + 1, dtype=torch.float32)
    else:
        x = data.x.detach().to_dense().reshape(len(data.x), -1).float().contiguous()
    if len(x) != num_nodes:
        raise ValueError(f"x must have a row for each of the {num_nodes} nodes, got {len(x)}")
    if not torch.stack(x.aminmax()).isfinite().all():
        raise ValueError(f"x holds NaN or infinity, first at node {int((~x.isfinite()).nonzero()[0, 0])}")
    return Graph(x, edge_index, data.ptr if isinstance(data, Batch) else None, edge_weight, data.edge_attr)


def _edges(data: Data) -> tuple[Tensor, Tensor | None]:
    edge_index, weight = data.edge_index, data.edge_weight
    if edge_index is None and "adj_t" in data:
        edge_index, weight = to_edge_index(data.adj_t)
        edge_index = edge_index.flip(0)
    if edge_index is None:
        raise ValueError("the data has no edge_index; for a graph without edges give one of shape [2, 0]")
    if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise ValueError(
            f"edge_index must be integers of shape [2, E], got {edge_index.dtype} {list(edge_index.shape)}"
        )
    if weight is not None:
        weight = weight.detach().flatten().float()
        if len(weight) != edge_index.size(1):
            raise ValueError(f"edge_weight must have {edge_index.size(1)} values, got {len(weight)}")
    return edge_index.long(), weight
