"""The dense parts of the trainer's layers. csrc/cpu/dense_product.cpp says why one product is our own."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.registration import fake

# With narrower vectors, torch's BLAS runs at the processor's peak.
OWN_PRODUCT = native.CPU_LIBRARY == "_cpu_avx512"


def product(a: Tensor, b: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """``a @ b + bias`` of float32 matrices, without gradients. Only a sum with a bias takes a ReLU."""
    if OWN_PRODUCT and a.is_cpu:
        return native.kernels._dense_product.default(a, b, bias, relu)
    if bias is None:
        return torch.mm(a, b)
    return torch._addmm_activation(bias, a, b) if relu else torch.addmm(bias, a, b)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``."""
    # On small matrices, a Python function in the backward pass would cost more than the product saves.
    pays = OWN_PRODUCT and x.is_cpu and x.numel() * weight.size(0) >= 2**21
    if not pays or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    return _Linear.apply(x, weight, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        # Detached, or autograd would take it for a view and refuse an activation in place.
        return product(x.flatten(0, -2), weight.T, bias).unflatten(0, x.shape[:-1]).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        rows, grads = x.flatten(0, -2), grad.flatten(0, -2)
        multiply = torch.mm if torch.is_grad_enabled() else product  # on only for a second derivative
        of_x, _, has_bias = ctx.needs_input_grad
        return (
            multiply(grads, weight).view(x.shape) if of_x else None,
            # In the weight's own layout, which autograd would otherwise copy it into.
            multiply(grads.T, rows) if weight.is_contiguous() else multiply(rows.T, grads).T,
            grads.sum(0) if has_bias else None,
        )


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """``F.prelu`` with one slope. On the CPU, torch's backward pass takes one element at a time."""
    return _PReLU.apply(x, slope) if x.is_cpu and x.dtype == slope.dtype else F.prelu(x, slope)


class _PReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: Tensor) -> Tensor:
        ctx.save_for_backward(x, slope)
        return F.prelu(x, slope)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, slope = ctx.saved_tensors
        above = torch.ops.aten.threshold_backward(grad, x, 0)
        below = grad - above
        return above.addcmul_(below, slope), below.flatten().dot(x.flatten())[None]


@fake("_dense_product")
def _(a: Tensor, b: Tensor, *_: Any) -> Tensor:
    return a.new_empty(a.size(0), b.size(1))
