"""From a row per node to a row per graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from engage_ops.ops.checks import at_least_float32

from .graph import Graph

# With this weight, the log of a graph's size varies about as much as a mean of normalised embeddings.
SIZE_WEIGHT = 0.25


def pool(graph: Graph, layers: Sequence[Tensor], readout: str) -> Tensor:
    """Each graph's nodes pooled in each of the layers, side by side."""
    sums = _Sums.apply(graph, *layers)
    if readout == "sum":
        return sums
    if readout == "asinh":  # a signed logarithm, so that large graphs do not set the scale
        return sums.asinh()
    sizes = graph.sizes.clamp(min=1)[:, None]
    return sums / sizes if readout == "mean" else sums / sizes + SIZE_WEIGHT * sizes.log()


class _Sums(torch.autograd.Function):
    """Sums in at least float32 and in a fixed order, which `index_add` does not on a GPU."""

    @staticmethod
    def forward(ctx: Any, graph: Graph, *layers: Tensor) -> Tensor:
        ctx.graph, ctx.widths = graph, [layer.size(1) for layer in layers]
        assert graph.ptr is not None
        nodes, starts = torch.arange(graph.num_nodes, device=graph.ptr.device), graph.ptr[:-1].long()
        precise = (layer.detach().to(at_least_float32(layer)).contiguous() for layer in layers)
        return torch.cat([torch.embedding_bag(rows, nodes, starts)[0] for rows in precise], dim=1).to(
            layers[-1].dtype
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(
            part.contiguous().index_select(0, ctx.graph.batch) for part in grad.split(ctx.widths, dim=1)
        )
