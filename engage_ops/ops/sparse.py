"""Sparse matrices whose pattern is fixed while their values change at every step.

A view is then only a vector of values: no edge list is filtered or sorted, shapes stay static, and no
``[edges, width]`` tensor of messages is ever built. Dense operands are ``[views, rows, width]``; an
operand with one view serves all. csrc/core/aggregate.h has the formula.
"""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.derivatives import may_be_differentiated, quick_apply
from engage_ops.ops.registration import fake, python_kernel


class Compressed(NamedTuple):
    """Entries sorted by row."""

    offsets: Tensor  # [rows + 1] int64
    columns: Tensor  # [entries] int32
    order: Tensor  # [entries]: where each was before


class Pattern:
    """Where a matrix has entries. They may come in any order, and may repeat."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.rows, self.columns, self.shape = rows, columns, shape

    @cached_property
    def compressed(self) -> Compressed:
        keys, order = self.rows.int().sort(stable=True)
        order = order.int() if order.size(0) < 2**31 else order
        offsets = torch.searchsorted(
            keys, torch.arange(self.shape[0] + 1, dtype=keys.dtype, device=keys.device)
        )
        return Compressed(offsets, self.columns.int().index_select(0, order), order)

    @cached_property
    def transposed(self) -> "Pattern":
        """The same entries in the same order, so that one vector of values serves both."""
        return Pattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    def is_loop(self) -> Tensor:
        return self.rows == self.columns

    def by_entry(self) -> "Pattern":
        """With a column for each entry, to sum what belongs to the entries themselves."""
        offsets, _, order = self.compressed
        pattern = Pattern(
            self.rows, torch.arange(len(order), device=order.device), (self.shape[0], len(order))
        )
        pattern.compressed = Compressed(offsets, order, order)
        return pattern

    def sort(self, values: Tensor) -> Tensor:
        """``[views, entries]`` in the order of ``compressed``."""
        order = self.compressed.order
        if not values.is_cpu:
            return values.index_select(1, order)
        # Along any dimension but the first, the CPU's index_select is many times slower.
        if values.size(0) == 1:
            return values.flatten().index_select(0, order).unsqueeze(0)
        return values.gather(1, order.expand_as(values))


class SparseMatrix(NamedTuple):
    """``scale * (values + diagonal) * scale``.

    ``matrix @ x`` is differentiable in x, and in the values of a matrix that has nothing else.
    """

    pattern: Pattern
    values: Tensor | None = None  # [views, entries]; None for ones
    diagonal: Tensor | None = None  # [views, rows]
    scale: Tensor | None = None  # [views, rows]
    # Only these rows and columns, which must be whole graphs. -1 is padding: a row without entries.
    window: Tensor | None = None
    # The values sorted by row and by column, for a matrix that is used more than once.
    by_row: Tensor | None = None
    by_column: Tensor | None = None

    def view(self, number: int) -> "SparseMatrix":
        """The matrix of one view."""
        parts = self._asdict().items()
        of_views = {name: part for name, part in parts if isinstance(part, Tensor) and part.dim() == 2}
        return self._replace(**{name: part[number % len(part), None] for name, part in of_views.items()})  # type: ignore[arg-type]

    def presorted(self, transposed_too: bool) -> "SparseMatrix":
        if self.values is None:
            return self
        by_column = self.T.operands()[2] if transposed_too else None
        return self._replace(by_row=self.operands()[2], by_column=by_column)

    @property
    def T(self) -> "SparseMatrix":
        return self._replace(pattern=self.pattern.transposed, by_row=self.by_column, by_column=self.by_row)

    def operands(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Offsets, columns and values, as the kernels take them."""
        offsets, columns, _ = self.pattern.compressed
        if self.by_row is None and self.values is not None:
            return offsets, columns, self.pattern.sort(self.values.detach())
        return offsets, columns, self.by_row

    def chosen(self, rows: Tensor | None) -> tuple[Tensor | None, bool]:
        """The rows of a result and whether they are a window, as the kernels take them."""
        return (rows, False) if self.window is None else (self.window, True)

    def multiply(self, x: Tensor, rows: Tensor | None = None, affine: Tensor | None = None) -> Tensor:
        """Those ``rows`` of the product with ``x * affine[:, 0] + affine[:, 1]``, without gradients."""
        return native.kernels._aggregate.default(
            x, *self.operands(), self.diagonal, self.scale, *self.chosen(rows), affine
        )

    def product(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """Only those distinct ``rows`` of ``self @ x``."""
        if may_be_differentiated(x) or (self.values is not None and may_be_differentiated(self.values)):
            return _product(x, self.values, self, rows)
        return self.multiply(x, rows)

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.product(x)

    def to_dense(self) -> Tensor:
        """Of a matrix that has only values."""
        assert self.values is not None
        dense = self.values.new_zeros(*self.pattern.shape, len(self.values))
        entries = self.pattern.rows, self.pattern.columns
        return dense.index_put(entries, self.values.T, accumulate=True).permute(2, 0, 1)


def as_values(marks: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """1 for True and 0 for False. The CPU converts bytes four times as fast as truth values."""
    return (marks.view(torch.uint8) if marks.is_cpu else marks).to(dtype)


def gcn_matrix(pattern: Pattern, kept: Tensor | None, weight: Tensor | None, like: Tensor) -> SparseMatrix:
    """PyG's ``gcn_norm`` of the edges that ``kept`` (``[views, entries]``) marks, in ``like``'s dtype.

    Each node gets one self-loop: the last of its own if it has any, and otherwise one of weight 1.
    """
    nodes, is_loop = pattern.shape[0], pattern.is_loop
    values = as_values(~is_loop[None] if kept is None else kept & ~is_loop, like.dtype)
    diagonal = ones = like.new_ones(1, nodes)
    if weight is not None:
        values, places = values * weight, torch.arange(1, weight.size(0) + 1, device=weight.device)
        places = places * (is_loop[None] if kept is None else kept & is_loop)
        targets = pattern.rows.long().expand_as(places)
        last = places.new_zeros(places.size(0), nodes).scatter_reduce(1, targets, places, "amax")
        diagonal = torch.cat([weight.new_ones(1), weight])[last]
    matrix = SparseMatrix(pattern, values).presorted(transposed_too=False)
    degrees = (matrix @ ones[..., None]).squeeze(2) + diagonal
    return matrix._replace(diagonal=diagonal, scale=degrees.masked_fill(degrees == 0, torch.inf).rsqrt())


def spread_rows(values: Tensor, rows: Tensor | None, count: int) -> Tensor:
    """``[views, rows, *]`` as ``[views, count, *]``, with zeros in the other rows."""
    if rows is None:
        return values
    return values.new_zeros(values.size(0), count, *values.shape[2:]).index_copy_(1, rows, values)


def _summed_to(grad: Tensor, views: int) -> Tensor:
    return grad if grad.size(0) == views else grad.sum(0, keepdim=True)


class _Product(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, values: Tensor | None, matrix: SparseMatrix, rows: Tensor | None) -> Tensor:
        return matrix.multiply(x, rows)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, values, matrix, rows = inputs
        ctx.matrix, ctx.views = matrix._replace(values=None), x.size(0)
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, values, rows)
        ctx.save_for_forward(x, values, rows)

    @staticmethod
    def jvp(ctx: Any, of_x: Tensor, of_values: Tensor | None, *_: Any) -> Tensor:
        x, values, rows = ctx.saved_tensors
        change = ctx.matrix._replace(values=values).product(of_x, rows)
        if of_values is None:
            return change
        return change + SparseMatrix(ctx.matrix.pattern, of_values).product(x, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, values, rows = ctx.saved_tensors
        matrix, grad_x, grad_values = ctx.matrix._replace(values=values), None, None
        grad = spread_rows(grad, rows, matrix.pattern.shape[0])
        if ctx.needs_input_grad[0]:
            grad_x = _summed_to(matrix.T @ grad, ctx.views)
        if ctx.needs_input_grad[1]:
            grad_values = _summed_to(_dots(grad, x, matrix.pattern), values.size(0))
        return grad_x, grad_values, None, None


class _EntryDots(torch.autograd.Function):
    """``left[i] . right[j]`` for each entry: the gradient of a product's values."""

    generate_vmap_rule = True

    @staticmethod
    def forward(left: Tensor, right: Tensor, pattern: Pattern) -> Tensor:
        return torch.ops.engage._entry_dots.default(left, right, pattern.rows, pattern.columns)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        left, right, ctx.pattern = inputs
        ctx.save_for_backward(left, right)
        ctx.save_for_forward(left, right)

    @staticmethod
    def jvp(ctx: Any, of_left: Tensor, of_right: Tensor, *_: Any) -> Tensor:
        left, right = ctx.saved_tensors
        return _dots(of_left, right, ctx.pattern) + _dots(left, of_right, ctx.pattern)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), matrix = ctx.saved_tensors, SparseMatrix(ctx.pattern, grad)
        return _summed_to(matrix @ right, left.size(0)), _summed_to(matrix.T @ left, right.size(0)), None


_product, _dots = quick_apply(_Product), quick_apply(_EntryDots)


@python_kernel("(Tensor left, Tensor right, Tensor rows, Tensor columns) -> Tensor")
def _entry_dots(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    # Pieces bound the size of the gathered rows; on the CPU they stay in the cache.
    step = max(1, (2**18 if left.is_cpu else 2**25) // max(1, left.size(0) * left.size(2)))
    pieces = zip(rows.split(step), columns.split(step), strict=True)
    return torch.cat(
        [left.index_select(1, i).mul_(right.index_select(1, j)).sum(2) for i, j in pieces], dim=1
    )


@fake("_entry_dots")
def _(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return left.new_empty(left.size(0), rows.size(0))


@fake("_aggregate")
def _(x: Tensor, offsets: Tensor, columns: Tensor, values: Tensor | None, *rest: Any) -> Tensor:
    views, rows = x.size(0) if values is None else torch.sym_max(x.size(0), values.size(0)), rest[2]
    return x.new_empty(views, offsets.size(0) - 1 if rows is None else rows.size(0), x.size(2))
