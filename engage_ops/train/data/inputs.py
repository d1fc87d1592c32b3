"""Checks a user's PyG data, and turns it into a `Graph`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset
from torch_geometric.utils import to_edge_index

from engage_ops.graphs import degree_features
from engage_ops.model_arguments import EDGE_ARGUMENTS

from .graph import Graph

GraphData: TypeAlias = Data | Dataset | Sequence[Data]

# What the trainer reads of a graph, by what each has a row for.
NODE_TENSORS = ("x", "node_type")
READ = (*NODE_TENSORS, *EDGE_ARGUMENTS, "edge_index", "adj_t", "y", "train_mask", "val_mask", "test_mask")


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
        if not isinstance(graph, Data) or (isinstance(graph, Batch) and len(graphs) > 1):
            raise TypeError(f"each graph must be one homogeneous PyG Data, got {type(graph).__name__}")
    if len(graphs) == 1:
        return graphs[0]
    _check_alike(graphs)
    batch = Batch.from_data_list(graphs)
    _check_each_graph(batch)
    return batch


def _check_alike(graphs: list[Data]) -> None:
    """PyG batches the attributes of the first graph, and drops any other."""

    def row_shapes(graph: Data) -> dict[str, Any]:
        values = graph.to_dict()
        free = ("edge_index", "adj_t", "y")  # their other sizes may differ
        return {
            n: () if n in free else tuple(getattr(values[n], "shape", ())[1:]) for n in READ if n in values
        }

    first = row_shapes(graphs[0])
    for number, shapes in enumerate(map(row_shapes, graphs)):
        if shapes == first:
            continue
        name = next(name for name in READ if shapes.get(name) != first.get(name))
        if name in first and name in shapes:
            raise ValueError(
                f"the rows of {name} have shape {list(first[name])} in graph 0, "
                f"but {list(shapes[name])} in graph {number}"
            )
        has, lacks = (0, number) if name in first else (number, 0)
        hint = "; give it NaN for a missing label" if name == "y" else ""
        raise ValueError(f"graph {has} has {name}, but graph {lacks} has none{hint}")


def _check_each_graph(batch: Batch) -> None:
    """What one graph has too much or too little would pass to its neighbour in the batch."""
    starts = batch._slice_dict
    for names, own, items in (
        (NODE_TENSORS, batch.ptr, "nodes"),
        (EDGE_ARGUMENTS, starts.get("edge_index"), "edges"),
    ):
        # A wrong total is `to_graph`'s to report.
        for name in (name for name in names if name in starts and own is not None):
            rows, expected = starts[name].diff().cpu(), own.diff().cpu()
            if rows.sum() == expected.sum() and not rows.equal(expected):
                number = int((rows != expected).nonzero()[0])
                raise ValueError(
                    f"graph {number} has {expected[number]} {items}, but {rows[number]} rows of {name}"
                )
    if "edge_index" not in starts or not _is_edge_list(batch.edge_index):
        return
    owner = torch.repeat_interleave(starts["edge_index"].diff()).to(batch.ptr.device)
    ends, sizes = batch.edge_index - batch.ptr[owner], batch.ptr.diff()
    outside = ((ends < 0) | (ends >= sizes[owner])).any(0)
    if outside.any():
        edge = int(outside.nonzero()[0])
        raise ValueError(
            f"edge_index of graph {int(owner[edge])} must hold nodes 0 to {int(sizes[owner[edge]]) - 1}, "
            f"got the edge {ends[:, edge].tolist()}"
        )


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
    if not _is_edge_list(edge_index):
        raise ValueError(
            f"edge_index must be integers of shape [2, E], got {edge_index.dtype} {list(edge_index.shape)}"
        )
    if weight is not None:
        weight = weight.detach().flatten().float()
        if len(weight) != edge_index.size(1):
            raise ValueError(f"edge_weight must have {edge_index.size(1)} values, got {len(weight)}")
    return edge_index.long(), weight


def _is_edge_list(edge_index: Tensor) -> bool:
    return edge_index.dim() == 2 and len(edge_index) == 2 and not edge_index.is_floating_point()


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
