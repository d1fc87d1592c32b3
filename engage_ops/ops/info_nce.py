"""The NT-Xent loss in linear memory. csrc/core/info_nce_pairs.h has the formulas.

The two views are interleaved, so rows 2i and 2i + 1 are a positive pair. Only the sum over negatives
is quadratic. The backward pass computes its tiles again instead of storing them.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from engage_ops.ops import native
from engage_ops.ops.checks import at_least_float32, check_embeddings
from engage_ops.ops.registration import fake, public_op, python_kernel
from engage_ops.ops.tiling import FIXED_ONE, PLANS, add_product, padded_shape, upper_tiles

# Below this, the rounding of 16-bit operands would show in the result.
LOW_TEMPERATURE = 0.1


def _operand_dtype(unit: Tensor) -> torch.dtype:
    return PLANS["info_nce", unit.device.type].operand if unit.dtype == torch.float32 else unit.dtype


def _cosine_tiles(unit: Tensor, temperature: float) -> Iterator[tuple[int, int, Tensor]]:
    plan, high = PLANS["info_nce", unit.device.type], unit.to(_operand_dtype(unit))
    # Fixed point is as precise as float16, and pays where the products are nearly all of the time.
    has_fixed_point = PLANS["knn", unit.device.type].operand == torch.int16 and unit.dtype == torch.float32
    if has_fixed_point and temperature >= LOW_TEMPERATURE and min(unit.shape) >= 256:
        high = (unit * FIXED_ONE).round_().short()
    if high is unit or temperature >= LOW_TEMPERATURE:
        return upper_tiles(plan, high, high)
    # What float16 rounded away is multiplied too.
    low = (unit - high).half()
    return upper_tiles(plan, torch.cat([high, high, low], dim=1), torch.cat([high, low, high], dim=1))


@python_kernel("(Tensor z1, Tensor z2, float temperature) -> (Tensor, Tensor, Tensor)")
def _info_nce_forward(z1: Tensor, z2: Tensor, temperature: float) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each anchor's margin, and the two tensors that the backward pass needs besides."""
    dtype, points = at_least_float32(z1, z2), 2 * z1.size(0)
    unit, per_point = native.kernels._info_nce_normalize.default(z1.to(dtype), z2.to(dtype), temperature)
    log_sums, positives, _ = per_point.unbind()
    if points > 2:
        for row, column, cosines in _cosine_tiles(unit, temperature):
            native.kernels._info_nce_sums.default(cosines, row, column, points, temperature, log_sums)
    return (log_sums - positives)[:points], unit, per_point


@python_kernel(
    "(Tensor upstream, Tensor margins, Tensor unit, Tensor per_point, SymInt width, float temperature)"
    " -> Tensor"
)
def _info_nce_backward(
    upstream: Tensor, margins: Tensor, unit: Tensor, per_point: Tensor, width: int, temperature: float
) -> Tensor:
    """The gradients of both views, [2, N, K]."""
    points = margins.size(0)
    if points <= 2:  # no negatives, so the loss is constant
        return unit.new_zeros((2, points // 2, width))
    state = unit, per_point, unit.sum(dim=0), margins.max(), points // 2, width
    values, offsets, sums = native.kernels._info_nce_centre.default(*state, _operand_dtype(unit))
    for row, column, weights in _cosine_tiles(unit, temperature):
        half = None if values.dtype == weights.dtype else torch.empty_like(weights, dtype=values.dtype)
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
    return native.kernels._info_nce_gradient.default(*state, temperature, sums, upstream)


@fake("_info_nce_forward")
def _(z1: Tensor, z2: Tensor, temperature: float) -> tuple[Tensor, ...]:
    points = 2 * z1.size(0)
    padded = padded_shape(points, z1.size(1))
    shapes = (points,), padded, (3, padded[0])
    return tuple(z1.new_empty(shape, dtype=at_least_float32(z1, z2)) for shape in shapes)


@fake("_info_nce_backward")
def _(upstream: Tensor, margins: Tensor, unit: Tensor, per_point: Tensor, width: int, _: float) -> Tensor:
    return unit.new_empty((2, margins.size(0) // 2, width))


class InfoNCE(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z1: Tensor, z2: Tensor, temperature: float) -> Tensor:
        margins, *rest = torch.ops.engage._info_nce_forward.default(z1, z2, temperature)
        ctx.save_for_backward(margins, *rest)
        ctx.width, ctx.temperature = z1.size(1), temperature
        return F.softplus(margins, threshold=40).mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        both = torch.ops.engage._info_nce_backward.default(
            upstream, *ctx.saved_tensors, ctx.width, ctx.temperature
        )
        return *both.unbind(), None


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
    return InfoNCE.apply(z1, z2, temperature)
