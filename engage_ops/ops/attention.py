"""GAT's attention, forward and backward, with nothing stored for each edge."""

from typing import Any

import torch
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.registration import fake
from engage_ops.ops.sparse import SparseMatrix, spread_rows


def attend(
    matrix: SparseMatrix, x: Tensor, terms: Tensor, negative_slope: float, rows: Tensor | None = None
) -> Tensor:
    """Each row's mean of its own and its kept neighbours' rows of x, weighted by a softmax.

    Args:
        matrix: Its values mark the edges that count, and its diagonal is 1.
        x: ``[views * heads, rows, width]``.
        terms: ``[views * heads, rows, 2]``. A logit is the LeakyReLU of its source's first term plus its
            target's second.
        rows: Only these distinct rows of the result, from a matrix without a window.
    """
    return _Attend.apply(x, terms.contiguous(), matrix, negative_slope, rows)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, terms: Tensor, matrix: SparseMatrix, slope: float, rows: Tensor | None
    ) -> Tensor:
        operands = matrix.operands()
        log_sums = native.kernels._attention_sums.default(terms, *operands, matrix.window, slope)
        out = native.kernels._attend.default(
            x, *operands, matrix.diagonal, *matrix.chosen(rows), terms, log_sums, slope, False, False
        )
        ctx.matrix, ctx.slope = matrix, slope
        ctx.save_for_backward(x, terms, log_sums, out, rows)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """An edge's logit has the gradient ``weight * grad[target] . (x[source] - out[target])``.

        Summed over a target's or a source's edges, each part of that is one more aggregation.
        """
        refuse_second_derivative("GAT")
        (x, terms, log_sums, out, rows), matrix = ctx.saved_tensors, ctx.matrix
        weights, nodes = (terms, log_sums, ctx.slope), x.size(1)
        by_target = *matrix.operands(), matrix.diagonal, *matrix.chosen(rows)
        (offsets, targets, values), diagonal = matrix.T.operands(), matrix.diagonal
        if rows is not None:  # the other targets have no gradient, and the kernel skips a value of 0
            diagonal = spread_rows(x.new_ones(1, len(rows)), rows, nodes)
            values = values * diagonal[0].index_select(0, targets)
        by_source = offsets, targets, values, diagonal, *matrix.chosen(None)

        def over_sources(of_nodes: Tensor) -> Tensor:
            return native.kernels._attend.default(of_nodes, *by_target, *weights, False, True)

        def over_targets(of_nodes: Tensor, sloped: bool = True) -> Tensor:
            return native.kernels._attend.default(of_nodes, *by_source, *weights, True, sloped)

        def dots(spent: Tensor, other: Tensor) -> Tensor:
            return spent.mul_(other).sum(2, keepdim=True)

        own = (grad * out).sum(2, keepdim=True)
        as_target = dots(over_sources(x), grad) - own * over_sources(torch.ones_like(terms[..., :1]))
        grad, own, as_target = (
            spread_rows(part, rows, nodes) for part in (grad.contiguous(), own, as_target)
        )
        as_source = dots(over_targets(grad), x) - over_targets(own)
        grad_x = over_targets(grad, sloped=False) if ctx.needs_input_grad[0] else None
        return grad_x, torch.cat([as_source, as_target], dim=2), None, None, None


def refuse_second_derivative(what: str) -> None:
    """For a backward pass that autograd cannot see through. Gradients are on only under ``create_graph``."""
    if torch.is_grad_enabled():
        raise RuntimeError(
            f"the fused {what} layers have no second derivative; call encoder(x, edge_index) for one"
        )


@fake("_attention_sums")
def _(terms: Tensor, *_: Any) -> Tensor:
    return terms.new_empty(terms.shape[:2])


@fake("_attend")
def _(x: Tensor, *rest: Any) -> Tensor:
    rows = rest[4]
    return x.new_empty(x.size(0), x.size(1) if rows is None else rows.size(0), x.size(2))
