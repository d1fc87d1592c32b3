"""What the built-in encoders share.

They are made of PyG layers, and `encoder(x, edge_index)` runs those as any PyG model would. Training computes
the same from the same parameters with the layer operators, on rows of shape `[views, nodes, width]`.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import Linear, MessagePassing

from engage_ops.ops.dense import linear, prelu
from engage_ops.ops.sparse import SparseMatrix

from ..config.settings import Settings
from ..data.graph import Edges, Graph, InputRows, View
from .base import Encoder
from .readout import pool

# The tensor cores are up to 2.5 times as fast on rows of a multiple of this many features.
FEATURE_MULTIPLE = 16
# Beyond this many values in a layer, two views at once would only take the CPU more memory and a copy.
TOGETHER_ON_CPU = 2**21

# Every layer's rows, only the last layer's, or a row per graph.
Wanted = Literal["layers", "last", "graphs"]


class Stack(Encoder):
    """Convolutions, each followed by an activation."""

    capturable = True
    convs: Any  # lists of modules, whose parts each encoder knows
    after: Any

    def __init__(self, convs: Iterable[nn.Module], after: Iterable[nn.Module], settings: Settings) -> None:
        super().__init__()
        self.convs, self.after = nn.ModuleList(convs), nn.ModuleList(after)
        self.recompute, self.widest = settings.recompute, max(settings.widths)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        weights = {"edge_weight": edge_weight} if "edge_weight" in self.arguments else {}
        for conv, after in zip(self.convs, self.after, strict=True):
            x = after(conv(x, edge_index, **weights))
        return x

    def layers(self, view: View) -> list[Tensor]:
        return [layer.squeeze(0) for layer in self._run(view.graph, *self._inputs([view]), "layers")]

    def last_layer(self, view: View) -> Tensor:
        return self._run(view.graph, *self._inputs([view]), "last")[0].squeeze(0)

    def embed(self, view: View, anchors: Tensor | None = None) -> Tensor:
        return self._embed([view], anchors).squeeze(0)

    def embed_both(self, view1: View, view2: View, anchors: Tensor | None = None) -> Tensor:
        same_pattern = getattr(view1.x, "pattern", None) is getattr(view2.x, "pattern", None)
        x = view1.graph.x
        width = max(x.size(1) if isinstance(view1.x, Tensor) else 0, self.widest if anchors is None else 0)
        pays = x.is_cuda or len(x) * width <= TOGETHER_ON_CPU
        if pays and view1.graph is view2.graph and view1.edges is view2.edges and same_pattern:
            return self._embed([view1, view2], anchors)
        return super().embed_both(view1, view2, anchors)

    def edges(self, graph: Graph, masks: Sequence[Tensor | None]) -> Edges:
        given = [mask for mask in masks if mask is not None]
        rows = [torch.ones_like(given[0]) if mask is None else mask for mask in masks] if given else None
        return self._edges(graph, None if rows is None else torch.stack(rows))

    def _embed(self, views: list[View], anchors: Tensor | None) -> Tensor:
        graph = views[0].graph
        return self._run(graph, *self._inputs(views), "last" if graph.ptr is None else "graphs", anchors)[0]

    def _inputs(self, views: list[View]) -> tuple[InputRows, Edges]:
        first = views[0]
        if first.edges is None:
            edges = self.edges(first.graph, [view.edge_mask for view in views])
        else:
            edges = first.edges if [view.side for view in views] == [0, 1] else first.edges.view(first.side)
        return _side_by_side([view.x for view in views]), edges

    def _run(
        self, graph: Graph, x: InputRows, edges: Edges, wanted: Wanted, anchors: Tensor | None = None
    ) -> list[Tensor]:
        """`anchors` chooses rows of the last layer, which then need not be finished for the others."""
        layers = self._each_layer(x, edges.matrix, anchors)
        if wanted == "last":
            return list(deque(layers, maxlen=1))  # without gradients, each layer is freed after the next
        return list(layers) if wanted == "layers" else [pool(graph, list(layers), self.readout)]

    def _each_layer(self, x: InputRows, matrix: SparseMatrix, anchors: Tensor | None) -> Iterator[Tensor]:
        def layer(conv: nn.Module, after: nn.Module, x: InputRows, rows: Tensor | None) -> Tensor:
            sums = self._convolve(conv, x, matrix, rows)
            return prelu(sums, after.weight) if isinstance(after, nn.PReLU) else after(sums)

        matrix = matrix.presorted(transposed_too=torch.is_grad_enabled() and len(self.convs) > 1)
        for conv, after in zip(self.convs, self.after, strict=True):
            inputs = conv, after, x, anchors if conv is self.convs[-1] else None
            if self.recompute and torch.is_grad_enabled():
                x = checkpoint(layer, *inputs, use_reentrant=False, preserve_rng_state=False)
            else:
                x = layer(*inputs)
            del inputs
            yield cast(Tensor, x)

    def _edges(self, graph: Graph, kept: Tensor | None) -> Edges:
        """`kept` is `[views, edges]`."""
        raise NotImplementedError

    def _convolve(
        self, conv: MessagePassing, x: InputRows, matrix: SparseMatrix, rows: Tensor | None
    ) -> Tensor:
        raise NotImplementedError


def _side_by_side(features: list[InputRows]) -> InputRows:
    first = features[0]
    if isinstance(first, SparseMatrix):
        return first._replace(values=torch.cat([x.values for x in features]))  # type: ignore[misc]
    if len(features) == 1 and first.is_cpu:
        return first[None]  # a large graph is not worth copying
    nodes, width = first.shape
    stacked = first.new_empty(len(features), nodes, width + -width % FEATURE_MULTIPLE)
    for view, x in zip(stacked, features, strict=True):
        view[:, :width] = x
    stacked[..., width:].zero_()
    return stacked


def widened(weight: Tensor, width: int) -> Tensor:
    """With zeros for the padded features. The stored weight keeps its shape."""
    return weight if weight.size(1) == width else F.pad(weight, (0, width - weight.size(1)))


def project(x: InputRows, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` of dense, padded or sparse features."""
    if isinstance(x, Tensor):
        return linear(x, widened(weight, x.size(-1)), bias)
    assert bias is None
    return x @ weight.T[None]


def store_by_column(linear: Linear) -> None:
    """Sparse features pick columns of the first weight. In this layout no step has to transpose it."""
    linear.weight.data = linear.weight.data.T.contiguous().T


def activations(settings: Settings) -> list[nn.Module]:
    if settings.activation == "prelu":
        return [nn.PReLU() for _ in settings.widths]
    kind = nn.ReLU if settings.activation == "relu" else nn.ELU
    return [kind(inplace=True) for _ in settings.widths]
