"""The two views of a step: masked, sampled or diffused. Scores guide them; without, they are random.

A view is drawn in two parts. Its outline says which edges and nodes it keeps, and may be drawn for a whole
data set at once. Its features are then masked for each batch.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

import engage_ops
from engage_ops.ops.sparse import SparseMatrix

from ..config.parts import VIEWS
from ..config.settings import Settings
from ..data.diffusion import diffuse
from ..data.graph import Graph, View
from .features import guided_features, random_features
from .kept_nodes import connected_nodes, scattered_nodes

# GCA drops nothing with a higher probability than this.
MOST_ADAPTIVE_DROP = 0.7


class Outline(NamedTuple):
    edge_mask: Tensor | None = None
    kept_nodes: Tensor | None = None
    hidden_nodes: Tensor | None = None
    column_rates: Tensor | float | None = None  # at which feature columns are dropped
    complementary: bool = False  # whether scores mask its features, as one of a pair
    diffused: bool = False

    def graph(self, graph: Graph) -> Graph:
        return (graph.diffused or diffuse(graph)) if self.diffused else graph

    def part(self, nodes: Tensor, edges: Tensor | None, device: torch.device) -> "Outline":
        """For a batch of the graphs that it was drawn for."""

        def take(values: Tensor | None, places: Tensor | None) -> Tensor | None:
            return None if values is None or places is None else values.index_select(0, places).to(device)

        rates = self.column_rates
        return self._replace(
            edge_mask=take(self.edge_mask, edges),
            kept_nodes=take(self.kept_nodes, nodes),
            hidden_nodes=take(self.hidden_nodes, nodes),
            column_rates=rates.to(device) if isinstance(rates, Tensor) else rates,
        )


Draw = Callable[[Graph, Tensor | None, Settings], Outline]


class ViewKind(NamedTuple):
    draw: Draw
    guided: bool = False  # whether scores change what it draws
    capturable: bool = False  # whether it has fixed shapes and reads no value on the host
    takes_padding: bool = False  # whether padded nodes and edges leave the others' outline as it is


def draw_views(graph: Graph, scores: Tensor | None, settings: Settings) -> tuple[View, View]:
    return fill_outlines(graph, draw_outlines(graph, scores, settings), scores, settings)


def draw_outlines(graph: Graph, scores: Tensor | None, settings: Settings) -> list[Outline]:
    kinds, masks = (settings.view1, settings.view2), None
    if scores is not None and "mask" in kinds:  # guided masks come as a complementary pair
        ptr = graph.threshold_ptr(settings.per_graph)
        masks = engage_ops.guided_edge_mask(
            scores, graph.edge_index, settings.lambda_e, ptr=ptr, undirected=settings.undirected
        )
    return [
        Outline(masks[side], complementary=True)
        if masks and kind == "mask"
        else VIEWS[kind].draw(graph, scores, settings)
        for side, kind in enumerate(kinds)
    ]


def fill_outlines(
    graph: Graph, outlines: list[Outline], scores: Tensor | None, settings: Settings
) -> tuple[View, View]:
    if settings.view1 == settings.view2 == "clean":
        return (graph.view(),) * 2  # one object, so that an objective can spare itself the second
    if scores is not None and any(outline.complementary for outline in outlines):
        pair = guided_features(graph, scores, settings)
    first, second = (
        View(
            outline.graph(graph),
            pair[side]
            if outline.complementary
            else random_features(graph, outline.column_rates, outline.hidden_nodes),
            outline.edge_mask,
            outline.kept_nodes,
            outline.hidden_nodes,
        )
        for side, outline in enumerate(outlines)
    )
    return first, second


def _random_mask(graph: Graph, scores: Tensor | None, settings: Settings) -> Outline:
    """GRACE's view: edges and whole feature columns are dropped at fixed rates."""
    keep_rates = graph.x.new_full((graph.num_nodes,), 1 - settings.edge_drop)
    edge_mask, _ = engage_ops.guided_edge_mask(
        keep_rates, graph.edge_index, math.inf, undirected=settings.undirected
    )
    return _masked(graph, edge_mask, settings.feature_drop)


def _adaptive_mask(graph: Graph, scores: Tensor | None, settings: Settings) -> Outline:
    """GCA's view: the same mean rates, but lower for important edges and for the columns that matter."""
    if scores is None:
        return _random_mask(graph, scores, settings)

    def rates(importance: Tensor, mean_rate: float) -> Tensor:
        gaps = importance.max() - importance if len(importance) else importance
        return (mean_rate * (gaps / gaps.mean()).nan_to_num(1.0)).clamp(max=MOST_ADAPTIVE_DROP)

    if graph.sparse_x is None:
        usage = scores @ graph.x.abs()
    else:
        pattern, values = graph.sparse_x.matrix[:2]
        assert values is not None
        usage = SparseMatrix(pattern.transposed, values.abs()).multiply(scores[None, :, None]).flatten()
    edge_rates = rates(scores[graph.edge_index].mean(0), settings.edge_drop)
    edge_mask = _edge_draws(graph, settings.undirected) >= edge_rates
    return _masked(graph, edge_mask, rates(usage.log1p(), settings.feature_drop))


def _edge_draws(graph: Graph, undirected: bool) -> Tensor:
    """A uniform number for each edge."""
    if not undirected:
        return graph.x.new_empty(graph.edge_index.size(1)).uniform_()
    # The low digits of a product of two draws are uniform, and the same in both directions.
    of_nodes = graph.x.new_empty(graph.num_nodes, dtype=torch.float64).uniform_(2**10, 2**11)
    return (of_nodes[graph.edge_index[0]] * of_nodes[graph.edge_index[1]]).frac()


def _masked(graph: Graph, edge_mask: Tensor, column_rates: Tensor | float) -> Outline:
    # Dropping the only column would blank the whole view, so a single feature is dropped node by node.
    if graph.x.size(1) == 1:
        return Outline(edge_mask, hidden_nodes=_some_nodes(graph, column_rates))
    return Outline(edge_mask, column_rates=column_rates)


def _some_nodes(graph: Graph, rate: Tensor | float) -> Tensor:
    return graph.x.new_empty(graph.num_nodes).uniform_() < rate


def _hide_nodes(graph: Graph, scores: Tensor | None, settings: Settings) -> Outline:
    """LaGraph's view: some nodes lose all their features."""
    return Outline(hidden_nodes=_some_nodes(graph, settings.node_drop))


def _sampled(choose: Callable[[Graph, Tensor | None, float], Tensor]) -> Draw:
    def draw(graph: Graph, scores: Tensor | None, settings: Settings) -> Outline:
        kept = choose(graph, scores, 1 - settings.node_drop)
        return Outline(kept[graph.edge_index].all(dim=0), kept_nodes=kept)

    return draw


MASK = ViewKind(_random_mask, guided=True, capturable=True, takes_padding=True)
ADAPTIVE = ViewKind(_adaptive_mask, guided=True, capturable=True)
HIDE_NODES = ViewKind(_hide_nodes, capturable=True, takes_padding=True)
DROP_NODES = ViewKind(_sampled(scattered_nodes), guided=True)
SUBGRAPH = ViewKind(_sampled(connected_nodes), guided=True)
DIFFUSION = ViewKind(lambda *_: Outline(diffused=True), capturable=True)
CLEAN = ViewKind(lambda *_: Outline(), capturable=True, takes_padding=True)
