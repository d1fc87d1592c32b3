"""Scores and masks: Equations 5 to 9."""

import math

import torch
from torch import Generator, Tensor

from engage_ops.ops.seeds import as_seed, seed_or_draw
from engage_ops.reference import philox


def rescale(values: Tensor) -> Tensor:
    """The last step of Algorithm 1."""
    values = values.detach().double()
    if len(values.unique()) <= 1:
        return torch.full_like(values, 0.5, dtype=torch.float32)
    return ((values - values.min()) / (values.max() - values.min())).float()


def _graph_of_nodes(ptr: Tensor | None, like: Tensor) -> Tensor:
    nodes = torch.arange(len(like), device=like.device)
    if ptr is None:
        return torch.zeros_like(nodes)
    return torch.searchsorted(ptr.long().contiguous(), nodes, right=True) - 1


def _mean_per_graph(values: Tensor, graph: Tensor, ptr: Tensor | None) -> Tensor:
    totals = values.new_zeros((1 if ptr is None else len(ptr) - 1, *values.shape[1:]))
    counts = torch.zeros_like(totals).index_add(0, graph, torch.ones_like(values))
    return totals.index_add(0, graph, values) / counts.clamp(min=1)


def sam_scores(z: Tensor, neighbors: Tensor, *, ptr: Tensor | None = None) -> Tensor:
    """Equation 5 and Algorithm 1."""
    z = z.detach().double()
    graph = _graph_of_nodes(ptr, z)
    points = z if ptr is None else _mean_per_graph(z, graph, ptr)
    smoothed = points + points[neighbors].sum(dim=1)
    w = smoothed / smoothed.norm(dim=1, keepdim=True).clamp(min=1e-300)
    raw = (z * (w if ptr is None else w[graph])).sum(dim=1).relu()
    return rescale(raw.float())


def _is_protected(importance: Tensor, lam: float, graph: Tensor, ptr: Tensor | None) -> Tensor:
    """importance > theta, where theta = mean + lambda * std within each graph."""
    if math.isinf(lam):
        return importance > lam
    mean = _mean_per_graph(importance.double(), graph, ptr)[graph]
    std = _mean_per_graph((importance - mean) ** 2, graph, ptr)[graph].sqrt()
    return importance > (mean + lam * std).float()


def guided_edge_mask(
    scores: Tensor,
    edge_index: Tensor,
    lambda_e: float = 0.0,
    *,
    ptr: Tensor | None = None,
    undirected: bool = True,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Equation 7."""
    seed = seed_or_draw(as_seed(seed, scores.device), generator, scores.device)
    psi, (src, dst) = scores.detach().float(), edge_index.long()
    phi = (psi[src] + psi[dst]) / 2
    protected = _is_protected(phi, lambda_e, _graph_of_nodes(ptr, psi)[src], ptr)
    if undirected:
        u = philox.uniform(seed, philox.NODE_PAIRS, src.maximum(dst) << 32 | src.minimum(dst))
    else:
        u = philox.uniform(seed, philox.EDGE_COLUMNS, torch.arange(len(phi), device=phi.device))
    bernoulli = u[:, 0] < phi
    return protected | bernoulli, protected | ~bernoulli


def guided_feature_mask(
    scores: Tensor,
    num_features: int,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Equation 9."""
    seed = seed_or_draw(as_seed(seed, scores.device), generator, scores.device)
    psi, count = scores.detach().float(), len(scores) * num_features
    protected = _is_protected(psi, lambda_f, _graph_of_nodes(ptr, psi), ptr)[:, None]
    u = philox.uniform(seed, philox.FEATURES, torch.arange((count + 3) // 4, device=psi.device))
    bernoulli = u.flatten()[:count].view(len(psi), num_features) < psi[:, None]
    return protected | bernoulli, protected | ~bernoulli


def guided_features(
    scores: Tensor,
    x: Tensor,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Equation 8."""
    mask1, mask2 = guided_feature_mask(scores, x.size(1), lambda_f, ptr=ptr, seed=seed, generator=generator)
    return x.where(mask1, x.new_zeros(())), x.where(mask2, x.new_zeros(()))


def guided_views(
    z: Tensor,
    neighbors: Tensor,
    x: Tensor,
    edge_index: Tensor,
    lambda_e: float = 0.0,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    per_graph: bool = False,
    undirected: bool = True,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Equations 5 to 9 with one seed."""
    seed = seed_or_draw(as_seed(seed, z.device), generator, z.device)
    scores = sam_scores(z, neighbors, ptr=ptr)
    graphs = ptr if per_graph else None
    edge_masks = guided_edge_mask(scores, edge_index, lambda_e, ptr=graphs, undirected=undirected, seed=seed)
    return *edge_masks, *guided_features(scores, x, lambda_f, ptr=graphs, seed=seed), scores


def select_edges(edge_index: Tensor, mask1: Tensor, mask2: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 6."""
    return edge_index[:, mask1], edge_index[:, mask2]
