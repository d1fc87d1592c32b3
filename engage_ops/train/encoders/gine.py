"""GIN with edge features, as Hu et al. (2020) use it for molecules: a message is x_j + e_ij.

That is linear in the edges, so a node needs only the sum of its edges' features, once for all layers.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import Linear
from torch_geometric.utils import scatter

from engage_ops.ops.sparse import SparseMatrix

from ..config.settings import Settings
from ..data.graph import Edges, Graph
from .gin import GIN
from .stack import FEATURE_MULTIPLE, widened


class GINE(GIN):
    arguments = ("edge_attr",)
    edge_layers: Any

    def __init__(self, num_features: int, settings: Settings) -> None:
        super().__init__(num_features, settings)
        # The first data, or the stored weights, give these their width.
        self.edge_layers = nn.ModuleList(Linear(-1, width, bias=False) for width in settings.widths)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        """Without `edge_attr`, the edges count as of unknown kind."""
        sums = scatter(self._edge_features(edge_attr, edge_index).to(x.dtype), edge_index[1], dim_size=len(x))
        for conv, edge_layer, after in zip(self.convs, self.edge_layers, self.after, strict=True):
            first, activation, second = conv.nn
            x = first(x + conv.propagate(edge_index, x=(x, x)))
            x = after(second(activation(x + edge_layer(sums))))
        return x

    def _edges(self, graph: Graph, kept: Tensor | None) -> Edges:
        matrix = super()._edges(graph, kept).matrix
        features = self._edge_features(graph.edge_attr, graph.edge_index)
        if nn.parameter.is_lazy(self.edge_layers[0].weight):
            for layer in self.edge_layers:
                layer(features[:0])
        features = F.pad(features, (0, -features.size(1) % FEATURE_MULTIPLE))
        return Edges(matrix, SparseMatrix(graph.adjacency.by_entry(), matrix.values).multiply(features[None]))

    def _edge_weight(self, layer: int, width: int) -> Tensor:
        return widened(self.edge_layers[layer].weight, width)

    def _edge_features(self, edge_attr: Tensor | None, edge_index: Tensor) -> Tensor:
        """With a constant, whose weights are the learned token that a masked neighbour still sends."""
        weight = self.edge_layers[0].weight
        width = None if nn.parameter.is_lazy(weight) else weight.size(1) - 1
        if edge_attr is None:
            edge_attr = edge_index.new_zeros(edge_index.size(1), width or 0)
        values = (edge_attr.flatten(1) if edge_attr.dim() > 1 else edge_attr[:, None]).float()
        if width not in (None, values.size(1)):
            raise ValueError(f"the encoder takes {width} edge features, got {values.size(1)}")
        return torch.cat([values, values.new_ones(len(values), 1)], dim=1)
