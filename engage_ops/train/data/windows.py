"""Batches of graphs whose edges stay where they are, in the matrix of the whole data set.

A graph's nodes are neighbours in any batch too, so the kernels need only a batch's list of nodes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import cumsum

from .devices import send
from .graph import Graph, concatenate_ranges


@dataclass(frozen=True, eq=False, kw_only=True)
class Window(Graph):
    """Some graphs of a data set. Its `edge_index` is empty: see `View.edges`."""

    nodes: Tensor  # in the data set, and -1 for padding


class Span(NamedTuple):
    """Where a batch lies among the arranged nodes."""

    ptr: Tensor
    rows: int  # its nodes, or more with padding


def arrange(graph: Graph, batches: list[Tensor]) -> tuple[Tensor, list[Span]]:
    """The nodes of these batches of graphs in order, and each batch's span. It never waits for the device."""
    assert graph.ptr is not None
    order, counts = torch.cat(batches), [len(batch) for batch in batches]
    firsts = cumsum(torch.tensor(counts)).tolist()
    host_ptr = cumsum(graph.host_sizes[order])[firsts].tolist()
    nodes, ptr = concatenate_ranges(graph.ptr, send(order, graph.x.device), host_ptr[-1])
    return nodes, [
        Span(ptr[firsts[i] : firsts[i + 1] + 1], host_ptr[i + 1] - host_ptr[i]) for i in range(len(counts))
    ]


def cut(graph: Graph, arranged: Tensor, span: Span, padded: bool) -> tuple[Window, Tensor]:
    """The batch, and the row of the data set that each of its nodes copies, padding included."""
    places = torch.arange(span.rows, device=arranged.device) + span.ptr[0]
    ptr = span.ptr - span.ptr[0]
    # Padding repeats the last node, so that what is computed for it stays as finite as the rest.
    nodes = rows = arranged.index_select(
        0, places.minimum(span.ptr[-1] - 1).clamp_(min=0) if padded else places
    )
    if padded:
        nodes = rows.where(places < span.ptr[-1], -1)
    x, no_edges, real = graph.x.index_select(0, rows), graph.edge_index[:, :0], ptr[-1:] if padded else None
    diffused = graph.diffused and Window(x, no_edges, ptr, real_nodes=real, nodes=nodes)
    return Window(x, no_edges, ptr, diffused=diffused, real_nodes=real, nodes=nodes), rows
