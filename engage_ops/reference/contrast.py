"""Neighbour search and the contrastive loss, with the whole matrix in memory."""

import torch
import torch.nn.functional as F
from torch import Tensor


def knn(z: Tensor, k: int, *, base: Tensor | None = None) -> Tensor:
    """The nearest other rows, or rows of ``base``, from true differences in float64."""
    candidates = (z if base is None else base).detach().double()
    distances = torch.cdist(z.detach().double(), candidates, compute_mode="donot_use_mm_for_euclid_dist")
    if base is None:
        distances.fill_diagonal_(torch.inf)
        k = max(min(k, len(z) - 1), 0)
    return distances.argsort(dim=1, stable=True)[:, :k]


def info_nce(z1: Tensor, z2: Tensor, temperature: float | Tensor = 0.5, *, negatives: str = "both") -> Tensor:
    """Equation 1, averaged over both views' anchors."""
    z = torch.cat([z1, z2])
    z = z.to(torch.promote_types(z.dtype, torch.float32))
    norms = z.norm(dim=1, keepdim=True)
    z = z / norms.where(norms > 0, torch.inf)  # a zero row has no direction, and gets no gradient
    points = torch.arange(len(z), device=z.device)
    group = points if negatives == "both" else points < len(z1)  # whose members are not compared
    logits = (z @ z.T / temperature).masked_fill(group[:, None] == group, -torch.inf)
    return F.cross_entropy(logits, points.roll(len(z1)))
