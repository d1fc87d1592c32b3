"""Checks a user's PyG data, and turns it into a `Graph`."""

import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_edge_index

from engage_ops.graphs import degree_features

from .collation import GraphData as GraphData
from .collation import collate as collate
from .collation import is_edge_list
from .graph import Graph


def to_graph(data: Data, max_degree: int = 0) -> Graph:
    """`data` with float32 features. If it has none: one-hot degrees up to `max_degree`, or a constant."""
    num_nodes = data.num_nodes
    if not num_nodes:
        raise ValueError("the data has no nodes")
    edge_index, edge_weight = edges_of(data)
    if edge_index.numel() and not 0 <= edge_index.min() <= edge_index.max() < num_nodes:
        raise ValueError(
            f"edge_index must hold nodes 0 to {num_nodes - 1}, "
            f"got {int(edge_index.min())} to {int(edge_index.max())}"
        )
    x = node_features(data, edge_index, max_degree)
    if len(x) != num_nodes:
        raise ValueError(f"x must have a row for each of the {num_nodes} nodes, got {len(x)}")
    if not torch.stack(x.aminmax()).isfinite().all():
        raise ValueError(f"x holds NaN or infinity, first at node {int((~x.isfinite()).nonzero()[0, 0])}")
    counts = {"edge_attr": edge_index.size(1), "edge_type": edge_index.size(1), "node_type": num_nodes}
    extras: dict[str, Any] = {name: _fitting(data, name, count) for name, count in counts.items()}
    graph = Graph(x, edge_index, data.ptr if isinstance(data, Batch) else None, edge_weight, **extras)
    return graph if graph.ptr is None else _grouped_by_graph(graph)


def has_features(data: Data) -> bool:
    return data.x is not None and data.x.numel() > 0


def node_features(data: Data, edge_index: Tensor, max_degree: int) -> Tensor:
    if has_features(data):
        return data.x.detach().to_dense().reshape(len(data.x), -1).float().contiguous()
    return degree_features(edge_index, data.num_nodes, max_degree)


def edges_of(data: Data) -> tuple[Tensor, Tensor | None]:
    """The edges as int64, and their weights as float32, in the order given."""
    edge_index, weight = data.edge_index, data.edge_weight
    if edge_index is None and "adj_t" in data:
        edge_index, weight = to_edge_index(data.adj_t)
        edge_index = edge_index.flip(0)
    if edge_index is None:
        raise ValueError("the data has no edge_index; for a graph without edges give one of shape [2, 0]")
    if not is_edge_list(edge_index):
        raise ValueError(
            f"edge_index must be integers of shape [2, E], got {edge_index.dtype} {list(edge_index.shape)}"
        )
    if weight is not None:
        weight = weight.detach().flatten().float()
        if len(weight) != edge_index.size(1):
            raise ValueError(f"edge_weight must have {edge_index.size(1)} values, got {len(weight)}")
    return edge_index.long(), weight


def _fitting(data: Data, name: str, count: int) -> Tensor | None:
    """Transforms such as `AddSelfLoops` leave these stale, which only an encoder that reads them minds."""
    values = data.get(name)
    if values is None or (isinstance(values, Tensor) and values.shape[:1] == (count,)):
        return None if values is None else values.detach()
    warnings.warn(f"{name} is left out: it is not a tensor with {count} rows", stacklevel=2)
    return None


def _grouped_by_graph(graph: Graph) -> Graph:
    assert graph.ptr is not None
    if graph.ptr[-1] != graph.num_nodes:
        raise ValueError(f"the batch has {graph.num_nodes} nodes, but its ptr ends at {int(graph.ptr[-1])}")
    sources, targets = (graph.batch[ends] for ends in graph.edge_index)
    if not sources.equal(targets):
        edge = int((sources != targets).nonzero()[0])
        raise ValueError(f"edge {edge} joins graph {int(sources[edge])} to graph {int(targets[edge])}")
    if (sources[1:] >= sources[:-1]).all():
        return graph
    order = sources.argsort(stable=True)
    return replace(graph, edge_index=graph.edge_index[:, order], **graph.attributes(edges=order))
