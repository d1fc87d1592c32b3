"""The Jensen-Shannon local-global estimator of DGI, InfoGraph and MVGRL.

A discriminator tells a node paired with the summary of its own graph from one paired with another's:
the loss is softplus(-D) over true pairs plus softplus(D) over false ones. Nodes come from one view and
summaries from the other, both ways round.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..distributed import gather
from ..encoders.base import Encoder
from ..encoders.readout import pool, spread
from .base import Objective, mean_over_nodes


class JSE(Objective):
    capturable = True

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__(encoder, width, settings)
        self.bilinear = nn.Linear(width, width, bias=False)

    def chance_loss(self, rows: int) -> float:
        return 2 * math.log(2)

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        views = [view1] if view1 is view2 else [view1, view2]
        if view1.graph.ptr is None:
            return torch.stack(self._within_one_graph(encoder, views, batch.anchors)).mean()
        return torch.stack(self._across_graphs(encoder, views)).mean()

    def _within_one_graph(self, encoder: Encoder, views: list[View], anchors: Tensor | None) -> list[Tensor]:
        """The other graph is this one with its features shuffled among the nodes."""
        pairs = [encoder.embed_both(view, view.with_shuffled_rows(), anchors).unbind() for view in views]
        true, false = ([gather(pair[side]) for pair in pairs] for side in (0, 1))
        summaries = [self.bilinear(nodes.mean(0).sigmoid()) for nodes in reversed(true)]
        return [
            F.softplus(-real @ summary).mean() + F.softplus(fake @ summary).mean()
            for real, fake, summary in zip(true, false, summaries, strict=True)
        ]

    def _across_graphs(self, encoder: Encoder, views: list[View]) -> list[Tensor]:
        """The other graphs are the rest of the batch."""
        nodes = [torch.cat(encoder.layers(view), dim=1) for view in views]
        # Means, and the usual scale of a dot product, keep the discriminator from starting saturated.
        summaries = [
            self.bilinear(pool(view.graph, [rows], "mean")) / rows.size(1) ** 0.5
            for view, rows in zip(views, nodes, strict=True)
        ]
        losses = []
        for view, rows, own in zip(views, nodes, reversed(summaries), strict=True):
            everyone, true = gather(own), (rows * spread(view.graph, own)).sum(1)
            false = (F.softplus(rows @ everyone.T).sum(1) - F.softplus(true)) / (len(everyone) - 1)
            losses.append(mean_over_nodes(view.graph, F.softplus(-true) + false))
        return losses
