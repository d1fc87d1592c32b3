"""The two views of a step: guided by scores, or random when there are none."""

import math

import torch
from torch import Tensor

import engage_ops

from .graph import Graph, View
from .settings import Settings
from .sparse import SparseMatrix


def draw_views(graph: Graph, scores: Tensor | None, settings: Settings) -> tuple[View, View]:
    if scores is None:
        return _random_view(graph, settings), _random_view(graph, settings)
    ptr = graph.ptr if settings.per_graph else None
    mask1, mask2 = engage_ops.guided_edge_mask(
        scores, graph.edge_index, settings.lambda_e, ptr=ptr, undirected=settings.undirected
    )
    x1, x2 = _guided_features(graph, scores, settings.lambda_f, ptr)
    return View(graph, x1, mask1), View(graph, x2, mask2)


def _guided_features(
    graph: Graph, scores: Tensor, lambda_f: float, ptr: Tensor | None
) -> tuple[Tensor | SparseMatrix, ...]:
    if graph.sparse_x is None:
        return engage_ops.guided_features(scores, graph.x, lambda_f, ptr=ptr)
    # Masking a zero changes nothing, so a row needs only as many draws as it has non-zero features.
    matrix, slots, width = graph.sparse_x
    masks = engage_ops.guided_feature_mask(scores, width, lambda_f, ptr=ptr)
    return tuple(SparseMatrix(matrix.pattern, matrix.values * m[matrix.pattern.rows, slots]) for m in masks)


def _random_view(graph: Graph, settings: Settings) -> View:
    """GRACE's view: edges and whole feature columns are dropped at fixed rates."""
    keep_rate = graph.x.new_full((graph.num_nodes,), 1 - settings.edge_drop)
    edge_mask, _ = engage_ops.guided_edge_mask(
        keep_rate, graph.edge_index, math.inf, undirected=settings.undirected
    )
    # Dropping the only column would blank the whole view, so a single feature is dropped node by node.
    shape = graph.x.shape if graph.x.size(1) == 1 else graph.x.shape[1:]
    kept = torch.rand(shape, device=graph.x.device) >= settings.feature_drop
    if graph.sparse_x is None:
        return View(graph, graph.x * kept, edge_mask)
    matrix = graph.sparse_x.matrix
    return View(graph, SparseMatrix(matrix.pattern, matrix.values * kept[matrix.pattern.columns]), edge_mask)
