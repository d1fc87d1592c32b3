"""The quadratic part of knn: each point's two least bounds in each block. csrc/core/knn.h derives them."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from engage_ops.ops import native, tiling
from engage_ops.ops.fused.blocks import TILE, in_blocks, launch_shape, own_block, tile_product
from engage_ops.ops.tiling import Plan, Region

# As kAnchors and kAbsent in csrc/core/knn.h.
ANCHORS = tl.constexpr(16)
ABSENT = tl.constexpr(1e38)


@triton.jit
def lower_bounds(cosines, Bounds, i, j, padded, error):
    """`Bounds` is laid out as in Search."""
    Terms, Lengths = Bounds + ANCHORS * padded, Bounds + 2 * ANCHORS * padded
    Anchors = Lengths + padded
    lengths = -tl.load(Lengths + i)[:, None]
    bounds = (cosines * lengths + error * lengths) * tl.load(Lengths + j)[None, :]
    # Each point adds its term for the other's anchor. Multiplying by 0 or 1 keeps that in registers,
    # which a gather would not, and most inputs have a single anchor.
    for anchor in range(tl.load(Anchors + padded).to(tl.int32, bitcast=True)):
        of_row = (tl.load(Anchors + i).to(tl.int32, bitcast=True) == anchor).to(tl.float32)
        of_column = (tl.load(Anchors + j).to(tl.int32, bitcast=True) == anchor).to(tl.float32)
        bounds += tl.load(Terms + anchor * padded + i)[:, None] * of_column[None, :]
        bounds += of_row[:, None] * tl.load(Terms + anchor * padded + j)[None, :]
    return bounds


@triton.jit
def store_least_two(Minima, area, packed, AXIS: tl.constexpr):
    least = tl.min(packed, AXIS)
    # Unsigned, the least itself wraps around to the top.
    beyond = (packed - tl.expand_dims(least + 1, AXIS)).to(tl.uint32, bitcast=True)
    tl.store(Minima, least)
    tl.store(Minima + area, tl.min(beyond, AXIS).to(tl.int32, bitcast=True) + least + 1)


@triton.jit(do_not_specialize=[*TILE, "blocks"])
def engage_knn_minima(
    Operand,
    Given,
    Bounds,
    Minima,
    first_row,
    rows,
    first_column,
    columns,
    blocks,
    error,
    DEPTH: tl.constexpr,
    B: tl.constexpr,
):
    """Fills `Minima` as KnnMinima describes it."""
    down, across = own_block()
    row, column = first_row + down, first_column + across
    if (down < rows) & ((column >= row) | (first_row != first_column)):
        r = tl.arange(0, B)
        cosines = tile_product(Operand, Given, first_row, first_column, columns, DEPTH, DEPTH, B, False)
        bounds = lower_bounds(cosines, Bounds, row * B + r, column * B + r, blocks.to(tl.int64) * B, error)
        if row == column:
            bounds = tl.where(r[:, None] == r[None, :], ABSENT, bounds)
        # Floats that are not negative order like their bits. The lowest make way for the place.
        bits = tl.maximum(bounds.to(tl.int32, bitcast=True), 0) & -B
        area = rows * columns * B
        store_least_two(Minima + (across * rows + down) * B + r, area, bits | r[None, :], 1)
        if column > row:
            # These columns may be rows of the same tile.
            line = tl.where(column < first_row + rows, down * rows, (2 * rows + down) * columns) + across
            store_least_two(Minima + line * B + r, area, bits | r[:, None], 0)


def find_neighbors(
    plan: Plan,
    z: Tensor,
    base: Tensor | None,
    operand: Tensor,
    region: Region,
    error: float,
    state: list[Tensor],
) -> None:
    block, (padded, depth), span = plan.block, operand.shape, plan.span * plan.block
    multiplies = tiling.triton_multiplies(z.device)
    for rows, columns in tiling.cut([region], span if multiplies else plan.rows, span):
        given = (
            None
            if multiplies
            else tiling.multiply(tiling.rows_of(operand, rows), tiling.rows_of(operand, columns).T)
        )
        planes = 4 if columns.stop > rows.stop else 2
        minima = operand.new_empty(planes * len(rows) * len(columns) // block, dtype=torch.int32)
        grid, tile = in_blocks((rows, columns), block)
        engage_knn_minima[grid](
            operand,
            given,
            state[0],
            minima,
            *tile,
            padded // block,
            error,
            depth,
            block,
            **launch_shape(given),
        )
        place = rows.start, len(rows), columns.start, len(columns)
        native.kernels._knn_refine.default(z, base, operand, minima, block, *place, error, *state)
