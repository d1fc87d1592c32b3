"""Sparse matrices whose pattern is fixed while their values change at every step.

A view is then only a vector of values: no edge list is filtered or sorted, shapes stay static, and no
`[edges, width]` tensor of messages is ever built.
"""

import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor


class Pattern:
    """Where a matrix has entries. They may come in any order, and may repeat."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        index_type = torch.int32 if max(rows.size(0), *shape) < 2**31 else torch.int64
        self.rows, self.columns, self.shape = rows.to(index_type), columns.to(index_type), shape
        self._offsets = self.rows.new_zeros(shape[0] + 1)
        self._offsets[1:].index_add_(0, self.rows, torch.ones_like(self.rows)).cumsum_(0)
        self._order = _stable_order(self.rows, shape[0]).to(index_type)
        self._sorted_columns = self.columns.index_select(0, self._order)

    @cached_property
    def transposed(self) -> "Pattern":
        """The same entries in the same order, so that one vector of values serves both."""
        return Pattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    def multiply(self, values: Tensor, dense: Tensor) -> Tensor:
        """The product with `dense`, without gradients."""
        # Sums over many neighbours need float32, whatever the precision of the dense layers.
        if dense.dtype != values.dtype:
            return self.multiply(values, dense.to(values.dtype)).to(dense.dtype)
        product = self._csr_product if dense.is_cuda else self._bag_product
        return product(values.index_select(0, self._order), dense.detach().contiguous())

    def _bag_product(self, values: Tensor, dense: Tensor) -> Tensor:
        # On the CPU this is about three times as fast as torch's CSR product.
        return torch.embedding_bag(
            dense, self._sorted_columns, self._offsets, False, 0, False, values, include_last_offset=True
        )[0]

    def _csr_product(self, values: Tensor, dense: Tensor) -> Tensor:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            matrix = torch.sparse_csr_tensor(
                self._offsets, self._sorted_columns, values, self.shape, check_invariants=False
            )
        with torch.autocast(dense.device.type, enabled=False):
            return matrix @ dense


def _stable_order(keys: Tensor, limit: int) -> Tensor:
    if keys.is_cpu and limit <= 2**16:
        # NumPy sorts 16-bit keys by radix. On a batch, torch's sort would be a large part of the step.
        return torch.from_numpy(keys.numpy().astype("uint16").argsort(kind="stable"))
    return keys.argsort(stable=True)


class SparseMatrix:
    """A pattern with float32 values. `matrix @ dense` is differentiable in the values and in `dense`."""

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self.pattern, self.values = pattern, values

    def __matmul__(self, dense: Tensor) -> Tensor:
        if torch.is_grad_enabled() and (dense.requires_grad or self.values.requires_grad):
            return _Product.apply(self.pattern, self.values, dense)
        return self.pattern.multiply(self.values, dense)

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
