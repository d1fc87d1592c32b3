"""GAT."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import GATConv
from torch_geometric.utils import softmax

from ..config.settings import Settings
from ..data.graph import View
from ..data.sparse import SparseMatrix
from .base import take_rows
from .stack import Features, Stack, activations, store_by_column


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
            outputs.append(take_rows(SparseMatrix(pattern, attention) @ messages, rows))
        return torch.cat(outputs, dim=1).add_(conv.bias)
