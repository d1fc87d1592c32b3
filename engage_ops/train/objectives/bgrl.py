"""BGRL: each view predicts what a slowly moving copy of the encoder makes of the other."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..distributed import BatchNorm, gather
from ..encoders.base import Encoder
from .base import Objective


class BGRL(Objective):
    capturable = True

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__(encoder, width, settings)
        hidden = settings.head_width
        self.predictor = nn.Sequential(
            nn.Linear(width, hidden, bias=False), BatchNorm(hidden), nn.PReLU(), nn.Linear(hidden, width)
        )
        self.target = copy.deepcopy(encoder).requires_grad_(False)
        self.decay = settings.target_decay

    def chance_loss(self, rows: int) -> float:
        return 2.0

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        cosines = [
            F.cosine_similarity(
                self.predictor(encoder.embed(online, batch.anchors)), self.target.embed(other, batch.anchors)
            )
            for online, other in ((view1, view2), (view2, view1))
        ]
        return 2 - gather(torch.stack(cosines, dim=1)).sum(1).mean()

    @torch.no_grad()
    def after_step(self, encoder: Encoder) -> None:
        for target, online in zip(self.target.parameters(), encoder.parameters(), strict=True):
            target.lerp_(online, 1 - self.decay)
