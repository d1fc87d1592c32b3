"""GAT's attention, forward and backward, with nothing stored for each edge."""

from typing import Any

import torch
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.registration import fake
from engage_ops.ops.sparse import SparseMatrix


def attend(matrix: SparseMatrix, x: Tensor, terms: Tensor, negative_slope: float) -> Tensor:
    """Each row's mean of its own and its kept neighbours' rows of x, weighted by a softmax.

    Args:
        matrix: Its values mark the edges that count, and its diagonal is 1.
        x: ``[views * heads, rows, width]``.
        terms: ``[views * heads, rows, 2]``. A logit is the LeakyReLU of its source's first term plus its
            target's second.
    """
    return _Attend.apply(x, terms.contiguous(), matrix, negative_slope)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, terms: Tensor, matrix: SparseMatrix, slope: float) -> Tensor:
        operands, window = matrix.operands(), matrix.window
        log_sums = native.kernels._attention_sums.default(terms, *operands, window, slope)
        out = native.kernels._attend.default(
            x, *operands, matrix.diagonal, window, terms, log_sums, slope, False, False
        )
        ctx.matrix, ctx.slope = matrix, slope
        ctx.save_for_backward(x, terms, log_sums, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """An edge's logit has the gradient ``weight * grad[target] . (x[source] - out[target])``.

        Summed over a target's or a source's edges, each part of that is one more aggregation.
        """
        refuse_second_derivative("GAT")
        (x, terms, log_sums, out), matrix = ctx.saved_tensors, ctx.matrix
        operands = matrix.operands(), matrix.T.operands()

        def sums(rows: Tensor, transposed: bool, sloped: bool = True) -> Tensor:
            state = matrix.diagonal, matrix.window, terms, log_sums, ctx.slope
            return native.kernels._attend.default(rows, *operands[transposed], *state, transposed, sloped)

        def dots(a: Tensor, b: Tensor) -> Tensor:
            return (a * b).sum(2, keepdim=True)

        grad = grad.contiguous()
        own = dots(grad, out)
        as_source = dots(x, sums(grad, transposed=True)) - sums(own, transposed=True)
        as_target = dots(grad, sums(x, transposed=False)) - own * sums(torch.ones_like(own), transposed=False)
        return sums(grad, transposed=True, sloped=False), torch.cat([as_source, as_target], dim=2), None, None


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
def _(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)
