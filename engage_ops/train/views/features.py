"""Masks a view's features, whether they are dense or sparse."""

from torch import Tensor

import engage_ops

from ..config.settings import Settings
from ..data.graph import Graph, InputRows


def guided_features(graph: Graph, scores: Tensor, settings: Settings) -> tuple[InputRows, ...]:
    ptr = graph.threshold_ptr(settings.per_graph)
    if graph.sparse_x is None:
        return engage_ops.guided_features(scores, graph.x, settings.lambda_f, ptr=ptr)
    # Masking a zero changes nothing, so a row needs only as many draws as it has non-zero features.
    masks = engage_ops.guided_feature_mask(scores, graph.sparse_x.width, settings.lambda_f, ptr=ptr)
    return tuple(graph.sparse_x.where(mask.flatten(), graph.sparse_x.slots) for mask in masks)


def random_features(
    graph: Graph, column_rates: Tensor | float | None, hidden_nodes: Tensor | None
) -> InputRows:
    """Without columns that are dropped at those rates, or else without the hidden nodes' rows."""
    sparse = graph.sparse_x
    if column_rates is not None:
        kept = graph.x.new_empty(graph.x.size(1)).uniform_() >= column_rates
        return graph.x * kept.float() if sparse is None else sparse.where(kept, sparse.matrix.pattern.columns)
    if hidden_nodes is not None:
        kept = ~hidden_nodes
        return (
            graph.x * kept.float()[:, None]
            if sparse is None
            else sparse.where(kept, sparse.matrix.pattern.rows)
        )
    return graph.view().x
