"""The loss's sums over negatives. csrc/core/info_nce.h names the arrays, and all logits here are over ln 2.

Each kernel has two routes, and the device picks one, since it alone knows a temperature that learns.
The plain route needs one exponential for each pair: its logits are small, so they need no shift. The
precise one also multiplies what float16 rounded away, and shifts each point's logits by their own size.
"""

import triton
import triton.language as tl

from engage_ops.ops import loss_layout
from engage_ops.ops.fused.blocks import TILE, own_block, tile_product

# As PerPoint, Summary, kWeightColumns, kExcluded and kLift in csrc/core.
OFFSET, FACTOR, BIAS = tl.constexpr(3), tl.constexpr(4), tl.constexpr(5)
IS_PRECISE = tl.constexpr(1)
WEIGHT_COLUMNS = tl.constexpr(loss_layout.WEIGHT_COLUMNS)
EXCLUDED = tl.constexpr(-1e30)
LOG2E = tl.constexpr(1.4426950408889634)
PER_PRODUCT = tl.constexpr(LOG2E.value / 2**28)


@triton.jit
def logits(products, PerPoint, scale, row, column, half, B: tl.constexpr):
    """For B rows from `row` on, and at most B from `column` on. Padding is excluded by its bias."""
    r, c = tl.arange(0, B), tl.arange(0, products.shape[1])
    Bias = PerPoint + BIAS * 2 * half.to(tl.int64)
    result = products * scale + (tl.load(Bias + row + r)[:, None] + tl.load(Bias + column + c)[None, :])
    ahead = tl.where(column < half, column, column - half) - tl.where(row < half, row, row - half)
    if (ahead >= 0) & (ahead < B):  # few blocks hold a point with itself or with its twin
        result = tl.where(r[:, None] == (c + ahead)[None, :], EXCLUDED, result)
    return result


@triton.jit
def add_to_slots(Slots, block, AXIS: tl.constexpr, PRECISE: tl.constexpr):
    """If PRECISE, `block` and the slots hold logarithms."""
    if PRECISE:
        peak = tl.max(block, AXIS)
        added = tl.sum(tl.exp2(block - tl.expand_dims(peak, AXIS)), AXIS)
        held = tl.load(Slots)
        top = tl.maximum(held, peak)
        tl.store(Slots, top + tl.log2(tl.exp2(held - top) + added * tl.exp2(peak - top)))
    else:
        tl.store(Slots, tl.load(Slots) + tl.sum(block, AXIS))


@triton.jit(do_not_specialize=[*TILE, "half_blocks"])
def engage_loss_sums(
    Values,
    Given,
    PerPoint,
    Summary,
    Slots,
    first_row,
    rows,
    first_column,
    columns,
    half_blocks,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    B: tl.constexpr,
):
    """Adds a tile's negatives to the sums of its rows and of its columns."""
    down, across = own_block()
    if (down < rows) & (first_column + across >= first_row + down):
        scale, half = tl.load(Summary) * PER_PRODUCT, half_blocks * B
        row, column, padded = (first_row + down) * B, (first_column + across) * B, 2 * half.to(tl.int64)
        route = tl.load(Summary + IS_PRECISE)
        for precise in tl.static_range(2):
            if route == precise:
                block = tile_product(
                    Values, Given, first_row, first_column, columns, DEPTH, STRIDE, B, precise
                )
                block = logits(block, PerPoint, scale, row, column, half, B)
                if precise == 0:
                    block = tl.exp2(block)
                # No two programs of a launch share a slot, so the sums need no atomics and repeat to the bit.
                add_to_slots(Slots + across * padded + row + tl.arange(0, B), block, 1, precise)
                if column > row:
                    add_to_slots(Slots + down * padded + column + tl.arange(0, B), block, 0, precise)
