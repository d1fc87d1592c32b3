"""LaGraph: reconstruct the features, with embeddings that do not depend on the hidden nodes' own.

The loss is a decoder's squared error per node on view 1, plus w sqrt(|Z1 - Z2|^2 / hidden nodes), where
Z holds the embeddings of view 2's hidden nodes, or those of whole graphs.
"""

import torch
from torch import Tensor, nn

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..distributed import gather
from ..encoders.base import Encoder
from ..encoders.readout import pool
from .base import Objective, mean_over_nodes
from .heads import Linear


class LaGraph(Objective):
    capturable = True

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__(encoder, width, settings)
        hidden = settings.head_width
        self.decoder = nn.Sequential(Linear(width, hidden), nn.ReLU(), Linear(hidden, encoder.num_features))
        self.weight = settings.regularization

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        graph, x = view1.graph, view1.graph.x
        hidden = (
            x.new_ones(view2.graph.num_nodes) if view2.hidden_nodes is None else view2.hidden_nodes.float()
        )
        if graph.ptr is None:
            nodes = z1 = encoder.embed(view1, batch.anchors)
            if batch.anchors is not None:
                x, hidden = x[batch.anchors], hidden[batch.anchors]
        else:
            nodes = torch.cat(encoder.layers(view1), dim=1)
            z1 = pool(graph, [nodes], encoder.readout)
            hidden = hidden if view2.graph.is_real is None else hidden * view2.graph.is_real
        errors = (self.decoder(nodes) - x).square().sum(1)
        error = gather(errors[:, None]).mean() if graph.ptr is None else mean_over_nodes(graph, errors)

        z1, z2, hidden = (
            gather(rows.float()) for rows in (z1, encoder.embed(view2, batch.anchors), hidden[:, None])
        )
        # In units of the embeddings' spread, or shrinking them all would satisfy the second term.
        shifts = (z1 - z2).square() / (z1.var(0, correction=0).mean() + 1e-12)
        total = (shifts * hidden if graph.ptr is None else shifts).sum()
        # The tiny term gives the root a gradient where nothing has moved.
        return error + self.weight * (total / hidden.sum().clamp(min=1) + 1e-12).sqrt()
