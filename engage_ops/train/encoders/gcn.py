"""GCN, whose layers may propagate more than once."""

from itertools import pairwise

import torch
from torch import Tensor
from torch_geometric.nn import GCNConv, SGConv

from engage_ops.ops.sparse import SparseMatrix, gcn_matrix

from ..config.settings import Settings
from ..data.graph import Edges, Graph, InputRows
from .stack import Stack, activations, project, store_by_column

# Gathering an element costs about as much as this many multiplications in a dense product.
GATHER_COST = 16


class GCN(Stack):
    arguments = ("edge_weight",)
    own_settings = ("hops", "activation")

    def __init__(self, num_features: int, settings: Settings) -> None:
        self.hops = hops = settings.hops
        sizes = pairwise((num_features, *settings.widths))
        convs = [GCNConv(*size) if hops == 1 else SGConv(*size, K=hops) for size in sizes]
        store_by_column(convs[0].lin)
        super().__init__(convs, activations(settings), settings)

    def _edges(self, graph: Graph, kept: Tensor | None) -> Edges:
        return Edges(gcn_matrix(graph.adjacency, kept, graph.edge_weight, graph.x))

    def _convolve(
        self, conv: GCNConv | SGConv, x: InputRows, matrix: SparseMatrix, rows: Tensor | None
    ) -> Tensor:
        def propagate(values: Tensor) -> Tensor:
            values = (
                values.float()
            )  # sums over many neighbours need it, whatever the dense products' precision
            for _ in range(self.hops - 1):
                values = matrix @ values
            return matrix.product(values, rows)

        weight, bias = conv.lin.weight, conv.bias if self.hops == 1 else conv.lin.bias
        if isinstance(x, Tensor) and self._propagates_first(x, len(weight), matrix, rows):
            return project(propagate(x), weight, bias)
        return propagate(project(x, weight)).add_(bias)

    def _propagates_first(self, x: Tensor, outputs: int, matrix: SparseMatrix, rows: Tensor | None) -> bool:
        """Whether that is cheaper. The product then has only the chosen rows, and x no gradient."""
        _, nodes, inputs = x.shape
        share = 1 if rows is None else len(rows) / nodes
        column = (
            GATHER_COST * (1 + len(matrix.pattern.rows) / matrix.pattern.shape[0]) * (self.hops - 1 + share)
        )
        passes = 2 if torch.is_grad_enabled() else 1
        first = inputs * (column * (1 + x.requires_grad) + share * outputs * passes)
        return first <= outputs * (column + inputs) * passes
