"""SimSiam (Eq. 2): each view predicts the other's projection, which passes no gradient."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..distributed import BatchNorm, gather
from ..encoders.base import Encoder
from .base import Objective
from .heads import Linear


def _mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        Linear(inputs, width, bias=False), BatchNorm(width), nn.ReLU(inplace=True), Linear(width, width)
    )


class SimSiam(Objective):
    capturable = True

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__(encoder, width, settings)
        hidden = settings.head_width
        self.projector = _mlp(width, hidden).append(BatchNorm(hidden))
        self.predictor = _mlp(hidden, hidden)

    def chance_loss(self, rows: int) -> float:
        return 0.0

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        z1, z2 = map(self.projector, encoder.embed_both(view1, view2, batch.anchors).unbind())
        forward = F.cosine_similarity(self.predictor(z1), z2.detach())
        backward = F.cosine_similarity(self.predictor(z2), z1.detach())
        return -gather((forward + backward).unsqueeze(1)).mean() / 2
