"""Each operator in plain PyTorch, to read beside the paper and to test the kernels against.

These favour clarity over speed and memory, and do not check their input.
"""

from engage_ops.reference.contrast import info_nce, knn
from engage_ops.reference.layers import aggregate
from engage_ops.reference.views import (
    guided_edge_mask,
    guided_feature_mask,
    guided_features,
    guided_views,
    rescale,
    sam_scores,
    select_edges,
)

__all__ = [
    "aggregate",
    "guided_edge_mask",
    "guided_feature_mask",
    "guided_features",
    "guided_views",
    "info_nce",
    "knn",
    "rescale",
    "sam_scores",
    "select_edges",
]
