"""SimCLR (Eq. 1): the two views of an item attract each other, and repel all other items."""

import math

import torch
from torch import Tensor, nn

import engage_ops

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..distributed import gather_own_first, total_loss, world_size
from ..encoders.base import Encoder
from .base import Objective
from .heads import Linear


class SimCLR(Objective):
    capturable = True

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__(encoder, width, settings)
        hidden = settings.head_width
        self.projector = nn.Sequential(Linear(width, hidden), nn.ELU(), Linear(hidden, hidden))
        self.temperature = settings.temperature

    def chance_loss(self, rows: int) -> float:
        return math.log(2 * rows - 1)

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        z1, z2 = self.projector(encoder.embed_both(view1, view2, batch.anchors)).unbind()
        if world_size() == 1:
            return engage_ops.info_nce(z1, z2, self.temperature)
        # Each process puts its own rows first, and computes only what they add to the loss.
        pairs = gather_own_first(torch.cat([z1, z2], dim=1))
        share = torch.ops.engage._info_nce_share(*pairs.chunk(2, dim=1), len(z1), self.temperature, "both")
        return total_loss(share)
