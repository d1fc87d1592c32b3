"""Sparse matrices whose pattern is fixed while their values change at every step.

A view is then only a vector of values: no edge list is filtered or sorted, shapes stay static, and no
`[edges, width]` tensor of messages is ever built.
"""

import warnings
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class Pattern:
    """Where a matrix has entries. They may come in any order, and may repeat."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        index_type = torch.int32 if max(len(rows), *shape) < 2**31 else torch.int64
        self.rows, self.columns, self.shape = rows.to(index_type), columns.to(index_type), shape
        sorted_rows, order = self.rows.sort(stable=True)
        bounds = torch.arange(shape[0] + 1, dtype=index_type, device=rows.device)
        self._offsets = torch.searchsorted(sorted_rows, bounds).to(index_type)
        self._order = order.to(index_type)
        self._sorted_columns = self.columns[order]

    @cached_property
    def transposed(self) -> "Pattern":
        """The same entries in the same order, so that one vector of values serves both."""
        return Pattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    def multiply(self, values: Tensor, dense: Tensor) -> Tensor:
        """The product with `dense`, without gradients."""
        values = values.index_select(0, self._order)
        # Sums over many neighbours need float32, whatever the precision of the dense layers.
        with torch.autocast(dense.device.type, enabled=False):
            product = self._csr_product if dense.is_cuda else self._bag_product
            return product(values, dense.to(values.dtype).contiguous()).to(dense.dtype)

    def _bag_product(self, values: Tensor, dense: Tensor) -> Tensor:
        # On the CPU this is about three times as fast as torch's CSR product.
        return F.embedding_bag(
            self._sorted_columns,
            dense.detach(),
            self._offsets,
            mode="sum",
            per_sample_weights=values,
            include_last_offset=True,
        )

    def _csr_product(self, values: Tensor, dense: Tensor) -> Tensor:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            matrix = torch.sparse_csr_tensor(
                self._offsets, self._sorted_columns, values, self.shape, check_invariants=False
            )
        return matrix @ dense


class SparseMatrix:
    """A pattern with float32 values. `matrix @ dense` is differentiable in the values and in `dense`."""

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self.pattern, self.values = pattern, values

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self.pattern, self.values, dense)

    def to_dense(self) -> Tensor:
        entries = (self.pattern.rows, self.pattern.columns)
        return self.values.new_zeros(self.pattern.shape).index_put(entries, self.values, accumulate=True)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense if values.requires_grad else None)
        return pattern.multiply(values, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        values, dense = ctx.saved_tensors
        pattern = ctx.pattern
        grad_values = grad_dense = None
        if ctx.needs_input_grad[1]:
            # Pieces bound the size of the gathered rows; on the CPU they stay in the cache.
            step = max(1, (2**26 if grad.is_cuda else 2**18) // grad.size(1))
            pieces = zip(pattern.rows.split(step), pattern.columns.split(step), strict=True)
            grad_values = torch.cat(
                [grad.index_select(0, i).mul_(dense.index_select(0, j)).sum(1) for i, j in pieces]
            ).to(values.dtype)
        if ctx.needs_input_grad[2]:
            grad_dense = pattern.transposed.multiply(values, grad)
        return None, grad_values, grad_dense
