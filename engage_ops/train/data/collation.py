"""From a data set or a list to one batch, with each graph checked on its own."""

import copy
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset, InMemoryDataset
from torch_geometric.utils import cumsum

from engage_ops.model_arguments import EDGE_ARGUMENTS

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
    batch = _from_storage(data) if isinstance(data, InMemoryDataset) else None
    if batch is None:
        batch = _from_list(list(data))
    if isinstance(batch, Batch) and len(data) > 1:
        _check_each_graph(batch)
    extras = getattr(data, "batch_attributes", None)
    return copy.copy(batch).update(extras) if extras else batch


def _from_storage(dataset: InMemoryDataset) -> Batch | None:
    """A plain data set is stored nearly as a batch, so it need not be taken apart. None for any other."""
    stored, starts = dataset._data, dataset.slices
    plain = type(stored) is Data and type(dataset).get is InMemoryDataset.get and not dataset.transform
    if not plain or not starts or len(dataset) < 2 or dataset._indices is not None:
        return None
    tensors = {name: stored[name] for name in starts}
    dense = all(type(values) is Tensor and values.layout == torch.strided for values in tensors.values())
    if not dense or not starts.keys() <= set(READ) or "edge_index" not in starts:
        return None
    if "_num_nodes" in stored._store.__dict__:
        ptr, tensors["num_nodes"] = cumsum(torch.tensor(stored._num_nodes)), stored.num_nodes
    elif "x" in starts:
        ptr = starts["x"]
    else:
        return None
    edges = tensors["edge_index"]
    shifts = ptr[:-1].repeat_interleave(starts["edge_index"].diff()).to(edges)
    nodes = {"batch": torch.repeat_interleave(ptr.diff()).to(edges.device), "ptr": ptr.to(edges.device)}
    batch = Batch(**tensors | nodes | {"edge_index": edges + shifts})
    batch._num_graphs, batch._slice_dict = len(dataset), starts
    batch._inc_dict = dict.fromkeys(starts, torch.zeros_like(ptr[1:])) | {"edge_index": ptr[:-1]}
    if "num_nodes" in tensors:
        batch._num_nodes = stored._num_nodes
    return batch


def _from_list(graphs: list[Data]) -> Data:
    if not graphs:
        raise ValueError("the data set has no graphs")
    for graph in graphs:
        if not isinstance(graph, Data) or (isinstance(graph, Batch) and len(graphs) > 1):
            raise TypeError(f"each graph must be one homogeneous PyG Data, got {type(graph).__name__}")
    if len(graphs) == 1:
        return graphs[0]
    _check_alike(graphs)
    return Batch.from_data_list(graphs)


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
    if "edge_index" not in starts or not is_edge_list(batch.edge_index):
        return
    counts = starts["edge_index"].diff().to(batch.ptr.device)
    first, end = (bounds.repeat_interleave(counts) for bounds in (batch.ptr[:-1], batch.ptr[1:]))
    outside = (batch.edge_index < first).logical_or_(batch.edge_index >= end)
    if outside.any():
        edge = int(outside.any(0).nonzero()[0])
        number, ends = int((starts["edge_index"] <= edge).sum()) - 1, batch.edge_index[:, edge] - first[edge]
        raise ValueError(
            f"edge_index of graph {number} must hold nodes 0 to {int(end[edge] - first[edge]) - 1}, "
            f"got the edge {ends.tolist()}"
        )


def is_edge_list(edge_index: Tensor) -> bool:
    return edge_index.dim() == 2 and len(edge_index) == 2 and not edge_index.is_floating_point()
