"""SimCLR (Eq. 1): the two views of an item attract each other, and repel all other items."""

import math

from torch import Tensor, nn

import engage_ops

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..distributed import gather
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
        z1, z2 = map(gather, self.projector(encoder.embed_both(view1, view2, batch.anchors)).unbind())
        return engage_ops.info_nce(z1, z2, self.temperature)
