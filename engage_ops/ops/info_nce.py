"""The NT-Xent loss in linear memory.

The two views are interleaved, so rows 2i and 2i + 1 are a positive pair. An anchor's loss is
``softplus(margin)``, its margin being the log of its sum over negatives less its positive logit.
Only that sum is quadratic. The backward pass computes the tiles again instead of storing them.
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
from engage_ops.ops.tiling import GROUP, PLANS, add_product, round_up, upper_tiles

# As kExcluded in csrc/core/info_nce.h: the log of an empty sum.
LOG_OF_NOTHING = -1e30
# Lifts values of at most 2 to the top of float16's range, away from its subnormals.
LIFT = 2.0**14


def _operand_dtype(unit: Tensor) -> torch.dtype:
    return PLANS["info_nce", unit.device.type].operand if unit.dtype == torch.float32 else unit.dtype


def _padded(matrix: Tensor, dtype: torch.dtype, width: int) -> Tensor:
    """Zero-padded to whole tiles, and to rows of whole 16-byte words for the tensor cores."""
    padded = matrix.new_zeros((round_up(matrix.size(0), GROUP), round_up(width, 8)), dtype=dtype)
    padded[: matrix.size(0), : matrix.size(1)] = matrix
    return padded


def _cosine_tiles(unit: Tensor, temperature: float) -> Iterator[tuple[int, int, Tensor]]:
    plan, dtype = PLANS["info_nce", unit.device.type], _operand_dtype(unit)
    high = _padded(unit, dtype, unit.size(1))
    if dtype == unit.dtype or temperature >= 0.1:
        return upper_tiles(plan, high, high)
    # A low temperature magnifies float16's rounding, so what was rounded away is multiplied too.
    low = _padded(unit - high[: unit.size(0), : unit.size(1)], dtype, unit.size(1))
    return upper_tiles(plan, torch.cat([high, high, low], dim=1), torch.cat([high, low, high], dim=1))


def _dots(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


@python_kernel("(Tensor z1, Tensor z2, float temperature) -> (Tensor, Tensor, Tensor, Tensor)")
def _info_nce_forward(z1: Tensor, z2: Tensor, temperature: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns margins [N, 2, 1], positive logits [N, 1, 1], unit rows [N, 2, K] and 1 / their norms."""
    pairs, width = z1.shape
    unit = z1.new_empty((pairs, 2, width), dtype=at_least_float32(z1, z2))
    unit[:, 0], unit[:, 1] = z1, z2
    # A zero row has no direction: its cosines and its gradient are 0.
    inverse_norms = torch.linalg.vector_norm(unit, dim=2, keepdim=True).reciprocal_()
    unit.mul_(inverse_norms.nan_to_num_(nan=math.nan, posinf=0.0))
    positives = _dots(unit[:, :1], unit[:, 1:]).div_(temperature)

    log_sums = unit.new_full((round_up(2 * pairs, GROUP),), LOG_OF_NOTHING)
    if pairs > 1:
        for row, column, cosines in _cosine_tiles(unit.flatten(0, 1), temperature):
            native.kernels._info_nce_sums.default(cosines, row, column, 2 * pairs, temperature, log_sums)
    return log_sums[: 2 * pairs].view(pairs, 2, 1) - positives, positives, unit, inverse_norms


def _weighted_sums(unit: Tensor, offsets: Tensor, values: Tensor, temperature: float) -> Tensor:
    """``W @ values``, where W[i, j] = exp(logit - offsets[i]) + exp(logit - offsets[j]) for negatives."""
    points = unit.size(0)
    offsets = F.pad(offsets.flatten(), (0, values.size(0) - points))
    sums = torch.zeros_like(values, dtype=unit.dtype)
    for row, column, weights in _cosine_tiles(unit, temperature):
        half = None if values.dtype == weights.dtype else torch.empty_like(weights, dtype=values.dtype)
        native.kernels._info_nce_weights.default(weights, row, column, points, temperature, offsets, half)
        if half is not None:
            weights = half
        row_end, column_end = row + weights.size(0), column + weights.size(1)
        add_product(sums[row:row_end], weights, values[column:column_end])
        mirrored = max(column, row_end)
        if mirrored < column_end:
            add_product(sums[mirrored:column_end], weights[:, mirrored - column :].T, values[row:row_end])
    return sums[:points]


@python_kernel(
    "(Tensor grad, Tensor margins, Tensor positives, Tensor unit, Tensor inverse_norms, float temperature)"
    " -> Tensor"
)
def _info_nce_backward(
    grad: Tensor, margins: Tensor, positives: Tensor, unit: Tensor, inverse_norms: Tensor, temperature: float
) -> Tensor:
    """The gradient of both views, [N, 2, K]."""
    pairs, _, width = unit.shape
    if pairs <= 1:
        return unit * 0
    # The negatives' share of each softmax, relative to the largest: well-separated pairs make all
    # shares tiny, and weights in float16 would vanish.
    log_shares = F.logsigmoid(margins)
    log_scale = log_shares.max() - math.log(LIFT)
    offsets = positives + margins - log_shares + log_scale

    # Only differences between rows survive the projection below. Taking the mean out first keeps
    # them accurate when the embeddings have nearly collapsed. A column of ones sums the weights.
    centred = (unit - unit.mean(dim=(0, 1))).mul_(LIFT)
    values = _padded(centred.flatten(0, 1), _operand_dtype(unit), width + 1)
    values[:, width].fill_(1)
    sums = _weighted_sums(unit.flatten(0, 1), offsets, values, temperature).unflatten(0, (pairs, 2))
    attraction = (log_shares - log_scale).exp_().sum(dim=1, keepdim=True)
    force = torch.addcmul(sums[..., :width], centred, attraction - sums[..., width : width + 1])
    force.addcmul_(centred.flip(1), attraction, value=-1)

    force.addcmul_(unit, _dots(force, unit), value=-1)  # through the normalisation
    force.mul_(inverse_norms * (grad / (2 * pairs * temperature * LIFT)))
    return force.mul_(log_scale.exp_())


@fake("_info_nce_forward")
def _(z1: Tensor, z2: Tensor, temperature: float) -> tuple[Tensor, ...]:
    pairs, width = z1.shape
    shapes = (pairs, 2, 1), (pairs, 1, 1), (pairs, 2, width), (pairs, 2, 1)
    return tuple(z1.new_empty(shape, dtype=at_least_float32(z1, z2)) for shape in shapes)


@fake("_info_nce_backward")
def _(grad: Tensor, margins: Tensor, positives: Tensor, unit: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(unit)


class InfoNCE(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z1: Tensor, z2: Tensor, temperature: float) -> Tensor:
        margins, *rest = torch.ops.engage._info_nce_forward.default(z1, z2, temperature)
        ctx.save_for_backward(margins, *rest)
        ctx.temperature = temperature
        return F.softplus(margins, threshold=40).mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        both = torch.ops.engage._info_nce_backward.default(grad, *ctx.saved_tensors, ctx.temperature)
        return both[:, 0], both[:, 1], None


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
