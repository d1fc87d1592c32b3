"""Importing this registers ``torch.ops.engage.NAME``."""

from engage_ops.ops import augment, info_nce, knn

__all__ = ["augment", "info_nce", "knn"]
