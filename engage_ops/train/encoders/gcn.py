"""GCN, whose layers may propagate more than once."""

from itertools import pairwise

import torch
from torch import Tensor
from torch_geometric.nn import GCNConv, SGConv

from ..config.settings import Settings
from ..data.graph import View
from ..data.sparse import SparseMatrix
from .stack import Features, Stack, activations, propagate_and_project, store_by_column


class GCN(Stack):
    arguments = ("edge_weight",)
    own_settings = ("hops", "activation")

    def __init__(self, num_features: int, settings: Settings) -> None:
        self.hops = hops = settings.hops
        sizes = pairwise((num_features, *settings.widths))
        convs = [GCNConv(*size) if hops == 1 else SGConv(*size, K=hops) for size in sizes]
        store_by_column(convs[0].lin)
        super().__init__(convs, activations(settings), settings)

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
        return propagate_and_project(adjacency, x, conv.lin.weight, bias, rows, self.hops)
