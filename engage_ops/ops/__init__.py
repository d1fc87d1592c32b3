"""Importing this registers ``torch.ops.engage.NAME``."""

from engage_ops.ops import aggregate, augment, info_nce, knn

__all__ = ["aggregate", "augment", "info_nce", "knn"]
