"""Which nodes a prediction depends on. It is measured, since layers do not say how far they look."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor, nn
from torch_geometric.utils import to_scipy_sparse_matrix

from engage_ops.explain.models import call_scaled, evaluating, scaled
from engage_ops.model_arguments import unwrapped


def distances(nodes: Tensor, edge_index: Tensor, num_nodes: int, directed: bool = False) -> Tensor:
    """Hops from the nearest of `nodes` to each node; infinity where no path leads."""
    adjacency = to_scipy_sparse_matrix(edge_index, num_nodes=num_nodes).tocsr()
    hops = dijkstra(adjacency, directed, nodes.cpu().numpy(), unweighted=True, min_only=True)
    return torch.from_numpy(np.asarray(hops)).to(edge_index.device)


def reach(
    model: nn.Module, nodes: Tensor, x: Tensor, edge_index: Tensor, kwargs: Mapping[str, Any]
) -> Tensor:
    """Marks the smallest neighbourhood of `nodes` outside which no features affect their outputs.

    The features outside become NaN. Unlike a gradient, that also gets past a maximum or a ReLU that is shut.
    """
    model, marks = unwrapped(model), torch.ones(len(x), dtype=torch.bool, device=x.device)
    if not len(nodes):
        return ~marks

    def output(inside: Tensor) -> Tensor:
        given = x if x.is_floating_point() else scaled(x, inside)
        result = call_scaled(model, torch.where(inside, 1, torch.nan), given, edge_index, kwargs)
        if not isinstance(result, Tensor):  # an encoder's list of layers
            result = torch.cat(list(result), dim=1)
        if len(result) != len(x):
            raise ValueError(f"at node level the model must return {len(x)} rows, got {len(result)}")
        return result[nodes]

    def smallest_ball(hops: Tensor) -> Tensor:
        radii = hops.unique().tolist()  # the last holds the whole graph, which needs no trial
        return hops <= radii[bisect_left(radii[:-1], True, key=lambda r: agree(output(hops <= r), expected))]

    # Messages may run along the edges, against them, or both ways.
    flows = [(edge_index.flip(0), True), (edge_index, True), (edge_index, False)]
    orders = torch.stack([distances(nodes, edges, len(x), directed) for edges, directed in flows])
    with evaluating(model):
        expected = output(marks)
        balls = [smallest_ball(hops) for hops in (orders[:1] if (orders == orders[0]).all() else orders)]
    return torch.stack(balls).all(dim=0)


def agree(first: Tensor, second: Tensor) -> bool:
    """Equal but for rounding: a GPU sums in any order."""
    tolerance = max(1e-4, 4 * torch.finfo(second.dtype).eps) * float(second.nan_to_num().abs().max())
    return torch.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True)
