"""From a row per node to a row per graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from engage_ops.ops import native

from ..data.graph import Graph

# With this weight, the log of a graph's size varies about as much as a mean of normalised embeddings.
SIZE_WEIGHT = 0.25


def pool(graph: Graph, layers: Sequence[Tensor], readout: str) -> Tensor:
    """Each graph's nodes pooled in each of the layers, side by side."""
    means = _Means.apply(graph, *layers)
    if readout == "mean":
        return means
    sizes = graph.sizes.clamp(min=1)[:, None]
    if readout == "mean-size":
        return means + SIZE_WEIGHT * sizes.float().log()
    # asinh is a signed logarithm, so that large graphs do not set the scale.
    return means * sizes if readout == "sum" else (means * sizes).asinh()


class _Means(torch.autograd.Function):
    """SAM's pooling kernel: it sums in float64 and in a fixed order, and shares a huge graph out evenly."""

    @staticmethod
    def forward(ctx: Any, graph: Graph, *layers: Tensor) -> Tensor:
        ctx.graph, ctx.widths = graph, [layer.size(1) for layer in layers]
        means = [native.kernels._mean_pool.default(layer, graph.ptr) for layer in layers]
        return torch.cat(means, dim=1).to(layers[-1].dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        shares = (grad / ctx.graph.sizes.clamp(min=1)[:, None]).split(ctx.widths, dim=1)
        return None, *(share.contiguous().index_select(0, ctx.graph.batch) for share in shares)
