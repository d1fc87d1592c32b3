"""Sparse matrices as attributes: features, and adjacency beside ``edge_index``."""

from typing import Any

import torch
from torch import Tensor

from engage_ops.functional import guided_feature_mask
from engage_ops.ops import native

LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)


def is_sparse(value: Any) -> bool:
    """Torch's own layouts, or torch-sparse's ``SparseTensor``."""
    return value.layout != torch.strided if isinstance(value, Tensor) else hasattr(value, "masked_select_nnz")


class Entries:
    """The stored entries of a sparse matrix."""

    def __init__(self, name: str, matrix: Any) -> None:
        self.matrix = matrix
        if not isinstance(matrix, Tensor):
            self.rows, self.columns, _ = matrix.coo()
            return
        if matrix.layout not in LAYOUTS or matrix.sparse_dim() != 2:
            raise TypeError(
                f"{name} must be dense, or COO, CSR or CSC with two sparse dimensions,"
                f" got {matrix.layout} of shape {list(matrix.shape)}"
            )
        self.listed = matrix.to_sparse_coo().coalesce()
        self.rows, self.columns = self.listed.indices()

    def keep(self, mask: Tensor) -> Any:
        """The matrix with only these entries, in the layout that it came in."""
        if not isinstance(self.matrix, Tensor):
            return self.matrix.masked_select_nnz(mask, layout="coo")
        indices, values = self.listed.indices()[:, mask], self.listed.values()[mask]
        kept = torch.sparse_coo_tensor(
            indices, values, self.matrix.shape, is_coalesced=True, check_invariants=False
        )
        return kept if self.matrix.is_sparse else kept.to_sparse(layout=self.matrix.layout)


def guided_sparse_features(
    scores: Tensor, x: Any, lambda_f: float, ptr: Tensor | None, seed: Tensor
) -> tuple[Any, Any]:
    """The views that ``guided_features`` would make of the dense matrix, drawn for stored entries alone."""
    entries = Entries("x", x)
    if isinstance(x, Tensor) and x.dim() != 2:
        raise ValueError(f"a sparse x must have shape [nodes, features], got {list(x.shape)}")
    protected = torch.logical_and(*guided_feature_mask(scores, 1, lambda_f, ptr=ptr, seed=seed))[
        entries.rows, 0
    ]
    positions = entries.rows * x.size(1) + entries.columns
    drawn = native.kernels._feature_draws.default(positions, scores[entries.rows], seed)
    return entries.keep(protected | drawn), entries.keep(protected | ~drawn)


def without_edges(name: str, adjacency: Any, edge_index: Tensor, mask: Tensor) -> Any:
    """An adjacency matrix without the pairs whose every edge was dropped. Its other entries stay."""
    rows, columns = (edge_index.flip(0) if name == "adj_t" else edge_index).long()
    if not is_sparse(adjacency):
        columns = columns % max(adjacency.size(1), 1)  # a Batch stacks the rows of its graphs
        dropped = torch.zeros(adjacency.shape[:2], dtype=torch.bool, device=adjacency.device)
        dropped[rows, columns] = True
        dropped[rows[mask], columns[mask]] = False
        return adjacency.masked_fill(dropped.view(dropped.shape + (1,) * (adjacency.dim() - 2)), 0)
    entries, width = Entries(name, adjacency), adjacency.size(1)
    stored, pairs = entries.rows * width + entries.columns, rows * width + columns
    return entries.keep(torch.isin(stored, pairs[mask]) | ~torch.isin(stored, pairs))
