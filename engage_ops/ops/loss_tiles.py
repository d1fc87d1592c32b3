"""The loss with one library product for each tile: on the CPU, and for float64."""

import torch
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.loss_layout import LOW_TEMPERATURE, Layout, State
from engage_ops.ops.tiling import FIXED_ONE, HAS_FIXED_POINT, add_mirrored_product, products


def loss_and_state(
    layout: Layout, z1: Tensor, z2: Tensor, temperature: float, learned: Tensor | None
) -> State:
    """The gradient's sums come from the same tiles if they are few. Otherwise those are computed again."""
    plan, pairs, regions = layout.plan, layout.pairs, layout.regions()
    unit, per_point, summary, values, slots = native.kernels._info_nce_prepare.default(
        z1, z2, temperature, learned, 0.0, layout.half, layout.sum_width, layout.sum_width, 0
    )
    operand = unit
    # Fixed point is as precise as float16, and pays where the products are nearly all of the time.
    pays = HAS_FIXED_POINT and min(unit.shape) >= 256 and unit.dtype == torch.float32
    if pays and (temperature if learned is None else learned.item()) >= LOW_TEMPERATURE:
        operand = (unit * FIXED_ONE).round_().short()
    keep = layout.with_gradient and unit.size(0) <= plan.kept
    tiles = products(plan, operand, regions, keep)
    if keep:
        tiles = list(tiles)
    for row, column, cosines in tiles:
        native.kernels._info_nce_sums.default(cosines, row, column, pairs, per_point, summary)
    loss, sums = layout.margins(per_point, summary, slots)
    if layout.with_gradient:
        for row, column, weights in tiles if keep else products(plan, operand, regions):
            native.kernels._info_nce_weights.default(weights, row, column, pairs, per_point, summary)
            add_mirrored_product(sums, row, column, weights, values)
    return loss, unit, per_point, summary, sums
