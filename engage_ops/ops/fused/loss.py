"""Launches the loss's kernels over its tiles."""

import math

from torch import Tensor

from engage_ops.ops import native, tiling
from engage_ops.ops.fused.blocks import OPTIONS, in_blocks, launch_shape
from engage_ops.ops.fused.loss_gradient import engage_loss_weighted_sums, engage_loss_weights
from engage_ops.ops.fused.loss_sums import engage_loss_sums
from engage_ops.ops.loss_layout import LOW_TEMPERATURE, WEIGHT_COLUMNS, Layout, State
from engage_ops.ops.tiling import Region

# Up to this width, one kernel makes the weights and multiplies them. Beyond it, cuBLAS does the second.
NARROW = 128
NARROW_SHAPE = OPTIONS | {"num_warps": 8}


def _library_product(values: Tensor, depth: int, tile: Region, precise: bool) -> Tensor:
    left, right = (tiling.rows_of(values, part) for part in tile)
    total = tiling.multiply(left[:, :depth], right[:, :depth].T)
    if precise:
        tiling.add_product(total, left[:, -depth:], right[:, :depth].T)
        tiling.add_product(total, left[:, :depth], right[:, -depth:].T)
    return total


def loss_and_state(
    layout: Layout, z1: Tensor, z2: Tensor, temperature: float, learned: Tensor | None
) -> State:
    plan, half, depth = layout.plan, layout.half, layout.depth
    block, span, multiplies = plan.block, plan.span * plan.block, tiling.triton_multiplies(z1.device)
    # Few rows do not average their rounding out, and their time is the host's anyway.
    always_precise = 2 * layout.pairs <= plan.precise_rows or (learned is not None and not multiplies)
    precise_below = math.inf if always_precise else LOW_TEMPERATURE
    # A row of values: float16, the weights' columns within a step of their own, and what was rounded away.
    stride = 2 * depth + tiling.DEPTH_STEP
    unit, per_point, summary, values, slots = native.kernels._info_nce_prepare.default(
        z1,
        z2,
        temperature,
        learned,
        precise_below,
        half,
        depth + WEIGHT_COLUMNS,
        stride,
        min(plan.span, 2 * half // block),
    )
    sizes, regions = (depth, stride, block), layout.regions()

    def given(tile: Region) -> Tensor | None:
        return None if multiplies else _library_product(values, depth, tile, temperature < precise_below)

    for tile in tiling.cut(regions, span if multiplies else plan.rows, span):
        (grid, place), products = in_blocks(tile, block), given(tile)
        engage_loss_sums[grid](
            values,
            products,
            per_point,
            summary,
            slots,
            *place,
            half // block,
            *sizes,
            **launch_shape(products),
        )
    loss, sums = layout.margins(per_point, summary, slots)
    state = loss, unit, per_point, summary, sums
    if not (layout.with_gradient and regions):
        return state

    views = half // block, int(layout.other_only)
    if depth <= NARROW and multiplies and layout.anchors is None:
        engage_loss_weighted_sums[(2 * half // block,)](
            values, per_point, summary, sums, *views, *sizes, **NARROW_SHAPE
        )
        return state
    is_small = 2 * half <= plan.whole and layout.anchors is None
    factor = values[:, : sums.size(1)]
    for tile in (
        [(range(2 * half), range(2 * half))] if is_small else tiling.cut(regions, plan.rows, plan.columns)
    ):
        (grid, place), products = in_blocks(tile, block), given(tile)
        weights = values.new_empty((len(tile[0]), len(tile[1])))
        engage_loss_weights[grid](
            values, products, per_point, summary, weights, *place, *views, *sizes, **launch_shape(products)
        )
        tiling.add_mirrored_product(sums, tile[0].start, tile[1].start, weights, factor)
        del weights, products  # or two tiles would exist at once
    return state
