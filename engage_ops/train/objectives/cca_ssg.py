"""CCA-SSG: the two views agree, and their dimensions are uncorrelated.

With each column centred and of length 1, the loss is |Z1 - Z2|^2 + w (|Z1'Z1 - I|^2 + |Z2'Z2 - I|^2).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..distributed import gather
from ..encoders.base import Encoder
from .base import Objective


class CCASSG(Objective):
    capturable = True

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__(encoder, width, settings)
        self.weight = settings.regularization

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        rows = (gather(z).float() for z in encoder.embed_both(view1, view2, batch.anchors).unbind())
        z1, z2 = (F.normalize(z - z.mean(0), dim=0, eps=1e-6) for z in rows)
        identity = torch.eye(z1.size(1), dtype=z1.dtype, device=z1.device)
        correlated = sum((z.T @ z - identity).square().sum() for z in (z1, z2))
        return (z1 - z2).square().sum() + self.weight * correlated
