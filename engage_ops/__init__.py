"""Fused, explanation-guided views for graph contrastive learning.

Importing the package registers the operators as ``torch.ops.engage.NAME``. It needs only torch.
"""

from torch.compiler import config as _compiler_config

from engage_ops import reference
from engage_ops.augment import GuidedAugment
from engage_ops.functional import (
    aggregate,
    guided_edge_mask,
    guided_feature_mask,
    guided_features,
    guided_views,
    info_nce,
    knn,
    sam_scores,
    select_edges,
)
from engage_ops.ivf import IVFSearch
from engage_ops.ops.aggregate import Adjacency, adjacency
from engage_ops.scores import rescale, sam

__version__ = "0.3.0"

# torch.compile's disk cache knows an op by its name alone, and would replay an earlier release's kernels.
_compiler_config.cache_key_tag += f" engage_ops {__version__}"
# That assignment holds for this thread alone. The others read the setting's default.
vars(_compiler_config)["_config"]["cache_key_tag"].env_value_default = _compiler_config.cache_key_tag

__all__ = [
    "Adjacency",
    "GuidedAugment",
    "IVFSearch",
    "adjacency",
    "aggregate",
    "guided_edge_mask",
    "guided_feature_mask",
    "guided_features",
    "guided_views",
    "info_nce",
    "knn",
    "reference",
    "rescale",
    "sam",
    "sam_scores",
    "select_edges",
]
