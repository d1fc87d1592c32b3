"""GAT."""

from itertools import pairwise

import torch
from torch import Tensor
from torch_geometric.nn import GATConv

from engage_ops.ops.attention import attend
from engage_ops.ops.sparse import SparseMatrix, as_values

from ..config.settings import Settings
from ..data.graph import Edges, Graph, InputRows
from .stack import Stack, activations, project, store_by_column


class GAT(Stack):
    own_settings = ("heads", "activation")

    def __init__(self, num_features: int, settings: Settings) -> None:
        heads = settings.heads
        if any(width % heads for width in settings.widths):
            raise ValueError(f"widths must be multiples of heads={heads}, got {list(settings.widths)}")
        sizes = pairwise((num_features, *settings.widths))
        convs = [GATConv(inputs, outputs // heads, heads) for inputs, outputs in sizes]
        store_by_column(convs[0].lin)
        super().__init__(convs, activations(settings), settings)

    def _edges(self, graph: Graph, kept: Tensor | None) -> Edges:
        """GATConv replaces the graph's own loops by one for each node."""
        counted = ~graph.adjacency.is_loop[None] if kept is None else kept & ~graph.adjacency.is_loop
        return Edges(SparseMatrix(graph.adjacency, as_values(counted), graph.x.new_ones(1, graph.num_nodes)))

    def _convolve(self, conv: GATConv, x: InputRows, matrix: SparseMatrix, rows: Tensor | None) -> Tensor:
        weight, ends = conv.lin.weight, torch.stack([conv.att_src, conv.att_dst], dim=3)
        if isinstance(x, Tensor) and conv.heads == 1 and rows is not None and 2 * len(rows) <= x.size(1):
            # A mean of projected rows is the projection of their mean, which only the chosen rows need.
            terms = project(x, ends[0, 0].T @ weight).float()
            return project(attend(matrix, x.float(), terms, conv.negative_slope, rows), weight, conv.bias)
        # [views, heads, nodes, width]
        messages = project(x, weight).float().unflatten(2, (conv.heads, -1)).transpose(1, 2).contiguous()
        terms = (messages @ ends).float()
        out = attend(matrix, messages.flatten(0, 1), terms.flatten(0, 1), conv.negative_slope, rows)
        return out.unflatten(0, (-1, conv.heads)).transpose(1, 2).flatten(2) + conv.bias
