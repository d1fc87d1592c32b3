"""Steps on graphs that the trainer and the explainers share."""

import torch
from torch import Tensor


def top_share(values: Tensor, group: Tensor, share: float, at_least: int = 0) -> Tensor:
    """Marks the largest values of each group, the share rounded to the nearest count."""
    order = values.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    sizes = group.bincount()
    rank = torch.arange(len(values), device=values.device) - (sizes.cumsum(0) - sizes)[group[order]]
    counts = (sizes.double() * share + 0.5 + 1e-9).floor().clamp(min=at_least)
    return torch.zeros_like(group, dtype=torch.bool).index_copy_(0, order, rank < counts[group[order]])


def degree_features(edge_index: Tensor, num_nodes: int, max_degree: int) -> Tensor:
    """Features for a graph that has none: float32 one-hot degrees, which for `max_degree=0` is a constant."""
    degrees = edge_index[1].bincount(minlength=num_nodes).clamp(max=max_degree)
    x = torch.zeros(num_nodes, max_degree + 1, dtype=torch.float32, device=edge_index.device)
    return x.scatter_(1, degrees[:, None], 1.0)
