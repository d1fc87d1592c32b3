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
from .heads import Linear


class BGRL(Objective):
    capturable = True

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__(encoder, width, settings)
        hidden = settings.head_width
        self.predictor = nn.Sequential(
            Linear(width, hidden, bias=False), BatchNorm(hidden), nn.PReLU(), Linear(hidden, width)
        )
        self.target = copy.deepcopy(encoder).requires_grad_(False)
        self.decay = settings.target_decay

    def chance_loss(self, rows: int) -> float:
        return 2.0

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        online, target = (
            network.embed_both(view1, view2, batch.anchors).unbind() for network in (encoder, self.target)
        )
        cosines = [F.cosine_similarity(self.predictor(online[side]), target[1 - side]) for side in (0, 1)]
        return 2 - gather(torch.stack(cosines, dim=1)).sum(1).mean()

    @torch.no_grad()
    def after_step(self, encoder: Encoder) -> None:
        torch._foreach_lerp_(list(self.target.parameters()), list(encoder.parameters()), 1 - self.decay)
