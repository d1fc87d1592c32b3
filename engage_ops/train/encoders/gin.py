"""GIN, with BatchNorm after each layer."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GINConv

from ..config.settings import Settings
from ..data.graph import View
from ..data.sparse import SparseMatrix
from ..distributed import BatchNorm
from .stack import Features, Stack, propagate_and_project


class GIN(Stack):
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
        return second(activation(propagate_and_project(adjacency, x, first.weight, first.bias, rows)))
