"""The NT-Xent loss in linear memory. csrc/core/info_nce_pairs.h has the formulas.

The two views are interleaved, so rows 2i and 2i + 1 are a positive pair. Only the sum over negatives
is quadratic. The gradient is made together with the loss: from the same tiles if they are few, and
otherwise by computing them again.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from engage_ops.ops import native
from engage_ops.ops.checks import at_least_float32, check_embeddings
from engage_ops.ops.registration import fake, public_op, python_kernel
from engage_ops.ops.tiling import FIXED_ONE, HAS_FIXED_POINT, PLANS, Plan, Tiles, add_product, products

# Below this, the rounding of 16-bit operands would show in the result.
LOW_TEMPERATURE = 0.1


def _cosine_tiles(plan: Plan, unit: Tensor, temperature: float, lasting: bool = False) -> Tiles:
    whole = [(range(len(unit)), range(len(unit)))]
    if unit.dtype == torch.float32 and plan.operand == torch.float16:
        high = unit.half()
        if temperature >= LOW_TEMPERATURE:
            return products(plan, high, whole)
        low = (unit - high).half()  # what float16 rounded away is multiplied too
        return products(
            plan, torch.cat([high, high, low], dim=1), whole, False, torch.cat([high, low, high], dim=1)
        )
    # Fixed point is as precise as float16, and pays where the products are nearly all of the time.
    pays = min(unit.shape) >= 256 and temperature >= LOW_TEMPERATURE and unit.dtype == torch.float32
    operand = (unit * FIXED_ONE).round_().short() if pays and HAS_FIXED_POINT else unit
    return products(plan, operand, whole, lasting)


def _gradient(
    plan: Plan, tiles: Tiles, unit: Tensor, per_point: Tensor, margins: Tensor, width: int, temperature: float
) -> Tensor:
    points = margins.size(0)
    state = unit, per_point, unit.sum(dim=0), margins.max(), points // 2, width
    value_type = plan.operand if unit.dtype == torch.float32 else unit.dtype
    values, offsets, sums = native.kernels._info_nce_centre.default(*state, value_type)
    for row, column, weights in tiles:
        half = None if value_type == weights.dtype else torch.empty_like(weights, dtype=value_type)
        native.kernels._info_nce_weights.default(weights, row, column, points, temperature, offsets, half)
        if half is not None:
            weights = half
        row_end, column_end = row + weights.size(0), column + weights.size(1)
        whole = weights.size(0) == sums.size(0)  # on a small batch, even slicing counts
        add_product(
            sums if whole else sums[row:row_end], weights, values if whole else values[column:column_end]
        )
        mirrored = max(column, row_end)
        if mirrored < column_end:
            add_product(sums[mirrored:column_end], weights[:, mirrored - column :].T, values[row:row_end])
    return native.kernels._info_nce_gradient.default(*state, temperature, sums)


@python_kernel("(Tensor z1, Tensor z2, float temperature, bool with_gradient) -> (Tensor, Tensor)")
def _info_nce(z1: Tensor, z2: Tensor, temperature: float, with_gradient: bool) -> tuple[Tensor, Tensor]:
    """The loss, and the gradients of both views as [2, N, K]; or as [0, N, K] if they are not wanted."""
    (pairs, width), dtype, plan = z1.shape, at_least_float32(z1, z2), PLANS["info_nce", z1.device.type]
    unit, per_point = native.kernels._info_nce_normalize.default(z1.to(dtype), z2.to(dtype), temperature)
    log_sums, positives, _ = per_point.unbind()
    has_negatives, keep = pairs > 1, with_gradient and unit.size(0) <= plan.kept
    tiles = _cosine_tiles(plan, unit, temperature, keep) if has_negatives else ()
    if keep:
        tiles = list(tiles)
    for row, column, cosines in tiles:
        native.kernels._info_nce_sums.default(cosines, row, column, 2 * pairs, temperature, log_sums)
    margins = (log_sums - positives)[: 2 * pairs]
    loss = F.softplus(margins, threshold=40).mean()
    if not (with_gradient and has_negatives):
        return loss, unit.new_zeros((2 * with_gradient, pairs, width))
    tiles = tiles if keep else _cosine_tiles(plan, unit, temperature)
    return loss, _gradient(plan, tiles, unit, per_point, margins, width, temperature)


@fake("_info_nce")
def _(z1: Tensor, z2: Tensor, temperature: float, with_gradient: bool) -> tuple[Tensor, Tensor]:
    loss = z1.new_empty((), dtype=at_least_float32(z1, z2))
    return loss, loss.new_empty((2 * with_gradient, *z1.shape))


class InfoNCE(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z1: Tensor, z2: Tensor, temperature: float, with_gradient: bool) -> Tensor:
        loss, gradient = torch.ops.engage._info_nce.default(z1, z2, temperature, with_gradient)
        ctx.save_for_backward(gradient)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return *(ctx.saved_tensors[0] * upstream).unbind(), None, None


@public_op("(Tensor z1, Tensor z2, float temperature=0.5) -> Tensor")
def info_nce(z1: Tensor, z2: Tensor, temperature: float = 0.5) -> Tensor:
    check_embeddings("z1", z1)
    check_embeddings("z2", z2)
    if z2.shape != z1.shape:
        raise RuntimeError(f"z2 must have the shape of z1, {list(z1.shape)}, got {list(z2.shape)}")
    if z2.device != z1.device:
        raise RuntimeError(f"z2 must be on the device of z1, {z1.device}, got {z2.device}")
    if not 1e-6 <= temperature < math.inf:
        raise RuntimeError(f"temperature must be positive (at least 1e-6) and finite, got {temperature}")
    return InfoNCE.apply(
        z1, z2, temperature, torch.is_grad_enabled() and (z1.requires_grad or z2.requires_grad)
    )
