"""Encoders: GCN, GAT and GIN, and the wrapper for a user's own.

The built-in ones are made of PyG layers, and `encoder(x, edge_index)` runs those as any PyG model would.
Training calls `layers(view)` instead, which computes the same from the same parameters with sparse products.
"""

import inspect
from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import GATConv, GCNConv, GINConv, Linear, MessagePassing, SGConv
from torch_geometric.utils import softmax

from ..config.settings import Settings
from ..data.graph import View
from ..data.sparse import SparseMatrix
from ..distributed import BatchNorm
from .readout import pool

Features = Tensor | SparseMatrix


class Encoder(nn.Module):
    # The trainer sets these two.
    num_features: int  # of its input
    readout = "sum"

    def layers(self, view: View) -> list[Tensor]:
        """The node embeddings after each layer."""
        raise NotImplementedError

    def embed(self, view: View, anchors: Tensor | None = None) -> Tensor:
        """A row per graph (all layers pooled, side by side), or per node (only `anchors`, if given)."""
        layers = self.layers(view)
        return (
            _rows(layers[-1], anchors) if view.graph.ptr is None else pool(view.graph, layers, self.readout)
        )


class Custom(Encoder):
    """Any module whose `forward(x, edge_index)` returns node embeddings, or a list of them by layer."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        if any(getattr(part, "cached", False) for part in module.modules()):
            raise ValueError("the encoder has a layer with cached=True, which would ignore each view's edges")
        self.module = module
        self._parameter_names = set(inspect.signature(module.forward).parameters)

    def forward(self, *args: object, **kwargs: object) -> Tensor:
        return self.module(*args, **kwargs)

    def layers(self, view: View) -> list[Tensor]:
        graph = view.graph
        kept = slice(None) if view.edge_mask is None else view.edge_mask.nonzero().flatten()
        extras = {
            name: values[kept]
            for name, values in (("edge_weight", graph.edge_weight), ("edge_attr", graph.edge_attr))
            if values is not None and name in self._parameter_names
        }
        if "batch" in self._parameter_names:
            extras["batch"] = graph.batch
        output = self.module(view.dense_x(), graph.edge_index[:, kept], **extras)
        layers = list(output) if isinstance(output, (list, tuple)) else [output]
        for layer in layers:
            if layer.dim() != 2 or len(layer) != graph.num_nodes:
                raise ValueError(
                    f"the encoder must return node embeddings of shape [{graph.num_nodes}, width], "
                    f"got {list(layer.shape)}; the trainer pools them itself"
                )
        return layers


class _Stack(Encoder):
    """Convolutions, each followed by an activation."""

    uses_edge_weight = normalizes = False

    def __init__(self, convs: Iterable[nn.Module], after: Iterable[nn.Module], settings: Settings) -> None:
        super().__init__()
        self.convs, self.after = nn.ModuleList(convs), nn.ModuleList(after)
        self.recompute = settings.recompute

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        weights = {"edge_weight": edge_weight} if self.uses_edge_weight else {}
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


class GCN(_Stack):
    uses_edge_weight = True

    def __init__(self, num_features: int, settings: Settings) -> None:
        self.hops = hops = settings.hops
        sizes = pairwise((num_features, *settings.widths))
        convs = [GCNConv(*size) if hops == 1 else SGConv(*size, K=hops) for size in sizes]
        _store_by_column(convs[0].lin)
        super().__init__(convs, _activations(settings), settings)

    def _adjacency_values(self, view: View) -> Tensor:
        graph, kept = view.graph, view.edge_values()
        sources, targets = graph.edge_index
        loops = kept.new_zeros(graph.num_nodes).index_add_(0, targets, kept * (sources == targets))
        weights = kept if graph.edge_weight is None else kept * graph.edge_weight
        values = torch.cat([weights, (loops == 0).float()])
        rows, columns = graph.adjacency.rows, graph.adjacency.columns
        degrees = torch.zeros_like(loops).index_add_(0, rows, values)
        scale = degrees.rsqrt().masked_fill_(degrees == 0, 0)
        return values * scale.index_select(0, rows) * scale.index_select(0, columns)

    def _convolve(
        self, conv: GCNConv | SGConv, x: Features, adjacency: SparseMatrix, rows: Tensor | None
    ) -> Tensor:
        bias = conv.bias if self.hops == 1 else conv.lin.bias
        return _propagate_and_project(adjacency, x, conv.lin.weight, bias, rows, self.hops)


class GAT(_Stack):
    def __init__(self, num_features: int, settings: Settings) -> None:
        heads = settings.heads
        if any(width % heads for width in settings.widths):
            raise ValueError(f"widths must be multiples of heads={heads}, got {list(settings.widths)}")
        sizes = pairwise((num_features, *settings.widths))
        convs = [GATConv(inputs, outputs // heads, heads) for inputs, outputs in sizes]
        _store_by_column(convs[0].lin)
        super().__init__(convs, _activations(settings), settings)

    def _adjacency_values(self, view: View) -> Tensor:
        """What is added to the attention logits: 0 for an edge that counts, else minus infinity."""
        sources, targets = view.graph.edge_index
        return F.pad((view.edge_values() * (sources != targets)).log(), (0, view.graph.num_nodes))

    def _convolve(self, conv: GATConv, x: Features, adjacency: SparseMatrix, rows: Tensor | None) -> Tensor:
        pattern = adjacency.pattern
        projected = x @ conv.lin.weight.T
        outputs = []
        for head, messages in enumerate(projected.chunk(conv.heads, dim=1)):
            ends = (messages @ torch.stack([conv.att_src[0, head], conv.att_dst[0, head]], dim=1)).float()
            logits = ends[:, 0].index_select(0, pattern.columns) + ends[:, 1].index_select(0, pattern.rows)
            logits = F.leaky_relu(logits, conv.negative_slope) + adjacency.values
            attention = softmax(logits, pattern.rows.long(), num_nodes=pattern.shape[0])
            outputs.append(_rows(SparseMatrix(pattern, attention) @ messages, rows))
        return torch.cat(outputs, dim=1).add_(conv.bias)


class GIN(_Stack):
    normalizes = True

    def __init__(self, num_features: int, settings: Settings) -> None:
        convs = [
            GINConv(nn.Sequential(nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Linear(width, width)))
            for inputs, width in pairwise((num_features, *settings.widths))
        ]
        after = [nn.Sequential(nn.ReLU(inplace=True), BatchNorm(width)) for width in settings.widths]
        super().__init__(convs, after, settings)

    def _adjacency_values(self, view: View) -> Tensor:
        return F.pad(view.edge_values(), (0, view.graph.num_nodes), value=1.0)

    def _convolve(self, conv: GINConv, x: Features, adjacency: SparseMatrix, rows: Tensor | None) -> Tensor:
        first, activation, second = conv.nn
        return second(activation(_propagate_and_project(adjacency, x, first.weight, first.bias, rows)))


def _propagate_and_project(
    adjacency: SparseMatrix, x: Features, weight: Tensor, bias: Tensor, rows: Tensor | None, hops: int = 1
) -> Tensor:
    """Those rows of `adjacency^hops @ x @ weight.T + bias`, propagating on the weight's narrower side."""

    def propagate(values: Tensor) -> Tensor:
        for _ in range(hops):
            values = adjacency @ values
        return _rows(values, rows)

    if isinstance(x, Tensor) and weight.size(1) <= weight.size(0):
        return F.linear(propagate(x), weight, bias)
    return propagate(x @ weight.T).add_(bias)


def _rows(values: Tensor, rows: Tensor | None) -> Tensor:
    return values if rows is None else values.index_select(0, rows)


def _store_by_column(linear: Linear) -> None:
    """Sparse features pick columns of the first weight. In this layout no step has to transpose it."""
    linear.weight.data = linear.weight.data.T.contiguous().T


def _activations(settings: Settings) -> list[nn.Module]:
    if settings.activation == "prelu":
        return [nn.PReLU() for _ in settings.widths]
    kind = nn.ReLU if settings.activation == "relu" else nn.ELU
    return [kind(inplace=True) for _ in settings.widths]


ENCODERS: dict[str, Callable[[int, Settings], Encoder]] = {"gcn": GCN, "gat": GAT, "gin": GIN}
