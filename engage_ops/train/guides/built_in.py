"""Guides: where the node scores come from.

A guide gets the graph, a function that returns the encoder's node embeddings of it, and the settings. It
returns a score in [0, 1] for each node, or None to ask for random views.
"""

from collections.abc import Callable

import torch
from torch import Tensor

import engage_ops
from engage_ops.ops.sparse import SparseMatrix
from engage_ops.scores import Search

from ..config.parts import GUIDES
from ..config.settings import Settings
from ..config.spelling import match_name
from ..data.graph import Graph
from .search import BoundedSearch

Guide = Callable[[Graph, Callable[[], Tensor], Settings], Tensor | None]
DAMPING, PAGERANK_STEPS = 0.85, 50


def sam(graph: Graph, embed: Callable[[], Tensor], settings: Settings) -> Tensor:
    """The smoothed activation map (the paper's EG)."""
    return _activation_map(graph, embed(), settings.k, BoundedSearch(settings.search_rows))


def heatmap(graph: Graph, embed: Callable[[], Tensor], settings: Settings) -> Tensor:
    """The activation map without smoothing (HG)."""
    return _activation_map(graph, embed(), 0)


def shuffled(guide: Guide | str) -> Guide:
    """The control for whether `guide` matters: its scores, given to the wrong nodes."""
    true_guide = GUIDES[match_name("guide", guide, GUIDES)] if isinstance(guide, str) else guide

    def control(graph: Graph, embed: Callable[[], Tensor], settings: Settings) -> Tensor | None:
        scores = true_guide(graph, embed, settings)
        return None if scores is None else scores[torch.randperm(len(scores), device=scores.device)]

    return control


shuffled_sam = shuffled(sam)


def even(graph: Graph, embed: Callable[[], Tensor], settings: Settings) -> Tensor:
    """Every score 0.5: the two views are complementary halves, with no search and no scoring pass."""
    return graph.x.new_full((graph.num_nodes,), 0.5)


def random(graph: Graph, embed: Callable[[], Tensor], settings: Settings) -> None:
    """No scores, so random views throughout (RD; at node level, GRACE)."""


def degree(graph: Graph, embed: Callable[[], Tensor], settings: Settings) -> Tensor:
    """Degree centrality on a log scale, as in GCA."""
    return engage_ops.rescale(graph.adjacency.compressed.offsets.diff().float().log1p())


def pagerank(graph: Graph, embed: Callable[[], Tensor], settings: Settings) -> Tensor:
    """PageRank on a log scale, as in GCA. Ranks average about 1, so graphs of any size compare."""
    matrix = SparseMatrix(graph.adjacency)
    shares = DAMPING / graph.adjacency.transposed.compressed.offsets.diff().clamp(min=1).double()
    ranks = torch.ones_like(shares)
    for _ in range(PAGERANK_STEPS):
        ranks = matrix.multiply((ranks * shares)[None, :, None]).flatten() + (1 - DAMPING)
    return engage_ops.rescale(ranks.float().log())  # float32 hides the rounding between equal ranks


def _activation_map(graph: Graph, z: Tensor, k: int, search: Search = engage_ops.knn) -> Tensor:
    return engage_ops.sam(z, k, ptr=None if graph.ptr is None else graph.ptr.to(z.device), search=search)
