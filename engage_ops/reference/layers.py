"""The layer operators, with a message for every edge in memory."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _sum_at(targets: Tensor, messages: Tensor, nodes: int) -> Tensor:
    return messages.new_zeros(nodes, *messages.shape[1:]).index_add(0, targets, messages)


def aggregate(
    x: Tensor,
    adjacency: Sequence[Tensor],
    mask: Tensor | None = None,
    edge_weight: Tensor | None = None,
    *,
    norm: str = "sum",
) -> Tensor:
    """Filters the edges of each view, and sums the messages at their targets."""
    if x.dim() == 3 or (mask is not None and mask.dim() == 2):
        rows = x if x.dim() == 3 else [x] * len(mask)  # type: ignore[arg-type]
        masks = mask if mask is not None and mask.dim() == 2 else [mask] * len(rows)
        views = zip(rows, masks, strict=True)
        return torch.stack([aggregate(own, adjacency, kept, edge_weight, norm=norm) for own, kept in views])
    (sources, targets), nodes = adjacency[0].long(), len(x)
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    weights = wide.new_ones(len(sources)) if edge_weight is None else edge_weight.to(wide.dtype)
    if mask is not None:
        sources, targets, weights = sources[mask], targets[mask], weights[mask]
    if norm == "mean":
        weights = weights / targets.bincount()[targets]
    if norm == "gcn":
        is_loop, own = sources == targets, torch.arange(nodes, device=x.device)
        loops = wide.new_ones(nodes)
        for node, weight in zip(sources[is_loop], weights[is_loop], strict=True):
            loops = loops.where(own != node, weight)
        sources, targets = (torch.cat([ends[~is_loop], own]) for ends in (sources, targets))
        weights = torch.cat([weights[~is_loop], loops])
        degrees = _sum_at(targets, weights, nodes)
        scale = degrees.where(degrees != 0, torch.inf).rsqrt()
        weights = scale[targets] * weights * scale[sources]
    return _sum_at(targets, weights[:, None] * wide[sources], nodes).to(x.dtype)


def attend(x: Tensor, edge_index: Tensor, terms: Tensor, negative_slope: float) -> Tensor:
    """One head of GAT on one view's edges, with a self-loop added for each node."""
    own = torch.arange(len(x), device=x.device)
    sources, targets = (torch.cat([ends, own]) for ends in edge_index)
    logits = F.leaky_relu(terms[sources, 0] + terms[targets, 1], negative_slope)
    largest = logits.new_zeros(len(x)).scatter_reduce(0, targets, logits.detach(), "amax", include_self=False)
    weights = (logits - largest[targets]).exp()[:, None]
    return _sum_at(targets, weights * x[sources], len(x)) / _sum_at(targets, weights, len(x))


def relu_batch_norm(x: Tensor, ptr: Tensor, norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """One view's normalised rows without the padding, and each graph's mean of them."""
    rows, sizes = norm(x[: ptr[-1]].relu()), ptr.diff()
    return rows, _sum_at(torch.repeat_interleave(sizes), rows, len(sizes)) / sizes.clamp(min=1)[:, None]
