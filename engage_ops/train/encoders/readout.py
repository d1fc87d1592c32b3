"""From a row per node to a row per graph, and back. Both also take a leading dimension of views."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from engage_ops.ops.batch_norm import graph_means

from ..data.graph import Graph

# With this weight, the log of a graph's size varies about as much as a mean of normalised embeddings.
SIZE_WEIGHT = 0.25


def pool(graph: Graph, layers: Sequence[Tensor], readout: str) -> Tensor:
    """Each graph's nodes pooled in each of the layers, side by side."""
    return from_means(
        graph, torch.cat([_Means.apply(layer.float(), graph) for layer in layers], dim=-1), readout
    )


def from_means(graph: Graph, means: Tensor, readout: str) -> Tensor:
    if readout == "mean":
        return means
    if readout == "mean-size":
        return means + SIZE_WEIGHT * graph.divisors.log()
    # asinh is a signed logarithm, so that large graphs do not set the scale.
    return means * graph.divisors if readout == "sum" else (means * graph.divisors).asinh()


def spread(graph: Graph, rows: Tensor) -> Tensor:
    """Each graph's row for each of its nodes, and zeros for the padding."""
    return _Spread.apply(rows, graph)


class _Means(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        means = graph_means(rows if rows.dim() == 3 else rows[None], graph.offsets)
        return means if rows.dim() == 3 else means[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return spread(ctx.graph, grad / ctx.graph.divisors), None


class _Spread(torch.autograd.Function):
    """An `index_select`, whose own gradient would be summed by float atomics on a GPU."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        return F.pad(rows, (0, 0, 0, 1)).index_select(-2, graph.batch)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return pool(ctx.graph, [grad], "sum"), None
