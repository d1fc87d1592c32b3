"""GIN with edge features, as Hu et al. (2020) use it for molecules: a message is x_j + e_ij.

That is linear in the edges, so a node needs only the sum of its edges' features, once for all layers.
"""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import Linear
from torch_geometric.utils import scatter

from ..config.settings import Settings
from ..data.graph import View
from ..data.sparse import Pattern, SparseMatrix
from .gin import GIN
from .stack import Features, propagate_and_project


class GINE(GIN):
    arguments = ("edge_attr",)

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

    def layers(self, view: View, last_rows: Tensor | None = None) -> list[Tensor]:
        graph = view.graph
        targets = graph.edge_index[1]
        incidence = Pattern(
            targets, torch.arange(len(targets), device=targets.device), (graph.num_nodes, len(targets))
        )
        sums = SparseMatrix(incidence, view.edge_values()) @ self._edge_features(
            graph.edge_attr, graph.edge_index
        )
        adjacency = SparseMatrix(graph.adjacency, self._adjacency_values(view))

        def layer(i: int, x: Features) -> Tensor:
            first, activation, second = self.convs[i].nn
            x = propagate_and_project(adjacency, x, first.weight, first.bias, None)
            return self.after[i](second(activation(x + self.edge_layers[i](sums))))

        outputs: list[Tensor] = []
        for i in range(len(self.convs)):
            x = outputs[-1] if outputs else view.x
            if self.recompute and torch.is_grad_enabled():
                outputs.append(checkpoint(layer, i, x, use_reentrant=False, preserve_rng_state=False))
            else:
                outputs.append(layer(i, x))
        return outputs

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
