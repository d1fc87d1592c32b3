"""What the built-in encoders share.

They are made of PyG layers, and `encoder(x, edge_index)` runs those as any PyG model would. Training calls
`layers(view)` instead, which computes the same from the same parameters with sparse products.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import Linear, MessagePassing

from ..config.settings import Settings
from ..data.graph import View
from ..data.sparse import SparseMatrix
from .base import Encoder, take_rows

Features = Tensor | SparseMatrix


class Stack(Encoder):
    """Convolutions, each followed by an activation."""

    capturable = True
    normalizes = False

    def __init__(self, convs: Iterable[nn.Module], after: Iterable[nn.Module], settings: Settings) -> None:
        super().__init__()
        self.convs, self.after = nn.ModuleList(convs), nn.ModuleList(after)
        self.recompute = settings.recompute

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        weights = {"edge_weight": edge_weight} if "edge_weight" in self.arguments else {}
        for conv, after in zip(self.convs, self.after, strict=True):
            x = after(conv(x, edge_index, **weights))
        return x

    def layers(self, view: View, last_rows: Tensor | None = None) -> list[Tensor]:
        adjacency = SparseMatrix(view.graph.adjacency, self._adjacency_values(view))

        def layer(conv: nn.Module, after: nn.Module, x: Features, rows: Tensor | None) -> Tensor:
            return after(self._convolve(conv, x, adjacency, rows))

        outputs: list[Tensor] = []
        for conv, after in zip(self.convs, self.after, strict=True):
            x = outputs[-1] if outputs else view.x
            inputs = conv, after, x, last_rows if len(outputs) == len(self.convs) - 1 else None
            if self.recompute and torch.is_grad_enabled():
                outputs.append(checkpoint(layer, *inputs, use_reentrant=False, preserve_rng_state=False))
            else:
                outputs.append(layer(*inputs))
        return outputs

    def embed(self, view: View, anchors: Tensor | None = None) -> Tensor:
        # Without BatchNorm, the last layer need not be finished for nodes that are not in the loss.
        if view.graph.ptr is None and not self.normalizes:
            return self.layers(view, anchors)[-1]
        return super().embed(view, anchors)

    def _adjacency_values(self, view: View) -> Tensor:
        raise NotImplementedError

    def _convolve(
        self, conv: MessagePassing, x: Features, adjacency: SparseMatrix, rows: Tensor | None
    ) -> Tensor:
        raise NotImplementedError


def propagate_and_project(
    adjacency: SparseMatrix, x: Features, weight: Tensor, bias: Tensor, rows: Tensor | None, hops: int = 1
) -> Tensor:
    """Those rows of `adjacency^hops @ x @ weight.T + bias`, propagating on the weight's narrower side."""

    def propagate(values: Tensor) -> Tensor:
        for _ in range(hops):
            values = adjacency @ values
        return take_rows(values, rows)

    if isinstance(x, Tensor) and weight.size(1) <= weight.size(0):
        return F.linear(propagate(x), weight, bias)
    return propagate(x @ weight.T).add_(bias)


def store_by_column(linear: Linear) -> None:
    """Sparse features pick columns of the first weight. In this layout no step has to transpose it."""
    linear.weight.data = linear.weight.data.T.contiguous().T


def activations(settings: Settings) -> list[nn.Module]:
    if settings.activation == "prelu":
        return [nn.PReLU() for _ in settings.widths]
    kind = nn.ReLU if settings.activation == "relu" else nn.ELU
    return [kind(inplace=True) for _ in settings.widths]
