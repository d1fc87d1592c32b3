"""The two views of a step: masked, sampled or diffused. Scores guide them; without, they are random."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

import engage_ops

from ..config.parts import VIEWS
from ..config.settings import Settings
from ..data.diffusion import diffuse
from ..data.graph import Graph, View
from ..data.sparse import SparseMatrix
from .kept_nodes import connected_nodes, scattered_nodes

# GCA drops nothing with a higher probability than this.
MOST_ADAPTIVE_DROP = 0.7

Draw = Callable[[Graph, Tensor | None, Settings], View]


class ViewKind(NamedTuple):
    draw: Draw
    guided: bool = False  # whether scores change what it draws
    capturable: bool = False  # whether it has fixed shapes and reads no value on the host


def draw_views(graph: Graph, scores: Tensor | None, settings: Settings) -> tuple[View, View]:
    kinds = settings.view1, settings.view2
    if kinds == ("clean", "clean"):
        return (graph.view(),) * 2  # one object, so that an objective can spare itself the second
    # Guided masks come as a complementary pair.
    guided = _guided_masks(graph, scores, settings) if scores is not None and "mask" in kinds else None
    first, second = (
        guided[side] if guided and kind == "mask" else VIEWS[kind].draw(graph, scores, settings)
        for side, kind in enumerate(kinds)
    )
    return first, second


def _guided_masks(graph: Graph, scores: Tensor, settings: Settings) -> tuple[View, View]:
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


def _random_mask(graph: Graph, scores: Tensor | None, settings: Settings) -> View:
    """GRACE's view: edges and whole feature columns are dropped at fixed rates."""
    keep_rates = 1 - graph.x.new_full((graph.num_nodes,), settings.edge_drop)
    edge_mask, _ = engage_ops.guided_edge_mask(
        keep_rates, graph.edge_index, math.inf, undirected=settings.undirected
    )
    return View(graph, _without_columns(graph, settings.feature_drop), edge_mask)


def _adaptive_mask(graph: Graph, scores: Tensor | None, settings: Settings) -> View:
    """GCA's view: the same mean rates, but lower for important edges and for the columns that matter."""
    if scores is None:
        return _random_mask(graph, scores, settings)

    def rates(importance: Tensor, mean_rate: float) -> Tensor:
        gaps = importance.max() - importance if len(importance) else importance
        return (mean_rate * (gaps / gaps.mean()).nan_to_num(1.0)).clamp(max=MOST_ADAPTIVE_DROP)

    if graph.sparse_x is None:
        usage = scores @ graph.x.abs()
    else:
        matrix = graph.sparse_x.matrix
        usage = matrix.pattern.transposed.multiply(matrix.values.abs(), scores[:, None])[:, 0]
    edge_rates = rates(scores[graph.edge_index].mean(0), settings.edge_drop)
    edge_mask = _edge_draws(graph, settings.undirected) >= edge_rates
    return View(graph, _without_columns(graph, rates(usage.log1p(), settings.feature_drop)), edge_mask)


def _edge_draws(graph: Graph, undirected: bool) -> Tensor:
    """A uniform number for each edge."""
    if not undirected:
        return graph.x.new_empty(graph.edge_index.size(1)).uniform_()
    # The low digits of a product of two draws are uniform, and the same in both directions.
    of_nodes = graph.x.new_empty(graph.num_nodes, dtype=torch.float64).uniform_(2**10, 2**11)
    return (of_nodes[graph.edge_index[0]] * of_nodes[graph.edge_index[1]]).frac()


def _without_columns(graph: Graph, rates: Tensor | float) -> Tensor | SparseMatrix:
    # Dropping the only column would blank the whole view, so a single feature is dropped node by node.
    shape = graph.x.shape if graph.x.size(1) == 1 else graph.x.shape[1:]
    return _features_where(graph, graph.x.new_empty(shape).uniform_() >= rates)


def _features_where(graph: Graph, kept: Tensor) -> Tensor | SparseMatrix:
    """`kept` marks columns, as [D], or rows, as [N, 1]."""
    if graph.sparse_x is None:
        return graph.x * kept
    pattern, values = graph.sparse_x.matrix.pattern, graph.sparse_x.matrix.values
    return SparseMatrix(
        pattern, values * (kept[pattern.columns] if kept.dim() == 1 else kept[pattern.rows, 0])
    )


def _hide_nodes(graph: Graph, scores: Tensor | None, settings: Settings) -> View:
    """LaGraph's view: some nodes lose all their features."""
    hidden = graph.x.new_empty(graph.num_nodes).uniform_() < settings.node_drop
    return View(graph, _features_where(graph, ~hidden[:, None]), hidden_nodes=hidden)


def _sampled(choose: Callable[[Graph, Tensor | None, float], Tensor]) -> Draw:
    def draw(graph: Graph, scores: Tensor | None, settings: Settings) -> View:
        kept = choose(graph, scores, 1 - settings.node_drop)
        return graph.view()._replace(edge_mask=kept[graph.edge_index].all(dim=0), kept_nodes=kept)

    return draw


MASK = ViewKind(_random_mask, guided=True, capturable=True)
ADAPTIVE = ViewKind(_adaptive_mask, guided=True)
HIDE_NODES = ViewKind(_hide_nodes)
DROP_NODES = ViewKind(_sampled(scattered_nodes), guided=True)
SUBGRAPH = ViewKind(_sampled(connected_nodes), guided=True)
DIFFUSION = ViewKind(lambda graph, *_: (graph.diffused or diffuse(graph)).view())
CLEAN = ViewKind(lambda graph, *_: graph.view())
