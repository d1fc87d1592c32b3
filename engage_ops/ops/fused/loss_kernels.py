"""The quadratic part of info_nce. csrc/core/info_nce.h names the arrays, and all logits here are over ln 2.

Each kernel has two routes, and the device picks one, since it alone knows a temperature that learns.
The plain route needs one exponential for each pair: its logits are small, so they need no shift. The
precise one also multiplies what float16 rounded away, and shifts each point's logits by their own size.
"""

import triton
import triton.language as tl

from engage_ops.ops.fused.blocks import TILE, block_of, own_block, product, tile_product

# As PerPoint, Summary, kWeightColumns, kExcluded and kLift in csrc/core.
OFFSET, FACTOR, BIAS = tl.constexpr(3), tl.constexpr(4), tl.constexpr(5)
IS_PRECISE = tl.constexpr(1)
WEIGHT_COLUMNS = tl.constexpr(8)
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
def weights(logits, PerPoint, row, column, half, PRECISE: tl.constexpr):
    i, j = row + tl.arange(0, logits.shape[0]), column + tl.arange(0, logits.shape[1])
    if PRECISE:
        Offset = PerPoint + OFFSET * 2 * half.to(tl.int64)
        result = tl.exp2(logits - (tl.load(Offset + i) * LOG2E)[:, None])
        result += tl.exp2(logits - (tl.load(Offset + j) * LOG2E)[None, :])
        result = tl.minimum(result, 65504.0)  # near temperature 1e-6, rounding alone could overflow float16
    else:
        Factor = PerPoint + FACTOR * 2 * half.to(tl.int64)
        result = tl.exp2(logits) * (tl.load(Factor + i)[:, None] + tl.load(Factor + j)[None, :])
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


@triton.jit
def sum_block(
    Values,
    Given,
    PerPoint,
    scale,
    Slots,
    first_row,
    first_column,
    columns,
    half,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    B: tl.constexpr,
    PRECISE: tl.constexpr,
):
    down, across = own_block()
    row, column, padded = (first_row + down) * B, (first_column + across) * B, 2 * half.to(tl.int64)
    block = tile_product(Values, Given, first_row, first_column, columns, DEPTH, STRIDE, B, PRECISE)
    block = logits(block, PerPoint, scale, row, column, half, B)
    if not PRECISE:
        block = tl.exp2(block)
    # Within a launch no two programs share a slot, so the sums need no atomics and repeat to the bit.
    add_to_slots(Slots + across * padded + row + tl.arange(0, B), block, 1, PRECISE)
    if column > row:
        add_to_slots(Slots + down * padded + column + tl.arange(0, B), block, 0, PRECISE)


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
        if tl.load(Summary + IS_PRECISE) != 0:
            sum_block(
                Values,
                Given,
                PerPoint,
                scale,
                Slots,
                first_row,
                first_column,
                columns,
                half,
                DEPTH,
                STRIDE,
                B,
                True,
            )
        else:
            sum_block(
                Values,
                Given,
                PerPoint,
                scale,
                Slots,
                first_row,
                first_column,
                columns,
                half,
                DEPTH,
                STRIDE,
                B,
                False,
            )


@triton.jit
def weigh_block(
    Values,
    Given,
    PerPoint,
    scale,
    Weights,
    first_row,
    first_column,
    columns,
    half,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    B: tl.constexpr,
    PRECISE: tl.constexpr,
):
    down, across = own_block()
    row, column = (first_row + down) * B, (first_column + across) * B
    block = tile_product(Values, Given, first_row, first_column, columns, DEPTH, STRIDE, B, PRECISE)
    block = weights(
        logits(block, PerPoint, scale, row, column, half, B), PerPoint, row, column, half, PRECISE
    )
    tl.store(block_of(Weights, down, across, columns, B), block.to(tl.float16))


@triton.jit(do_not_specialize=[*TILE, "half_blocks", "other_only"])
def engage_loss_weights(
    Values,
    Given,
    PerPoint,
    Summary,
    Weights,
    first_row,
    rows,
    first_column,
    columns,
    half_blocks,
    other_only,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    B: tl.constexpr,
):
    """Writes a tile of weights, for cuBLAS to multiply with the values."""
    down, across = own_block()
    if down < rows:
        scale, half = tl.load(Summary) * PER_PRODUCT, half_blocks * B
        if (other_only != 0) & ((first_row + down < half_blocks) == (first_column + across < half_blocks)):
            tl.store(block_of(Weights, down, across, columns, B), tl.zeros((B, B), tl.float16))
        elif tl.load(Summary + IS_PRECISE) != 0:
            weigh_block(
                Values,
                Given,
                PerPoint,
                scale,
                Weights,
                first_row,
                first_column,
                columns,
                half,
                DEPTH,
                STRIDE,
                B,
                True,
            )
        else:
            weigh_block(
                Values,
                Given,
                PerPoint,
                scale,
                Weights,
                first_row,
                first_column,
                columns,
                half,
                DEPTH,
                STRIDE,
                B,
                False,
            )


@triton.jit
def sum_weighted(
    Values,
    PerPoint,
    scale,
    Sums,
    first,
    count,
    half,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    B: tl.constexpr,
    PRECISE: tl.constexpr,
):
    N: tl.constexpr = B // 2
    row, r, d = tl.program_id(0) * B, tl.arange(0, B), tl.arange(0, DEPTH)
    if not PRECISE:
        own = tl.load(Values + row.to(tl.int64) * STRIDE + (r[:, None] * STRIDE + d[None, :]))
    within = tl.arange(0, N)[:, None] * STRIDE + d[None, :]
    sums, total = tl.zeros((B, DEPTH), tl.float32), tl.zeros((B,), tl.float32)
    for turn in range(2 * count):
        column = (2 * first + turn) * N
        Others = Values + tl.cast(column, tl.int64) * STRIDE + within
        if PRECISE:
            block = product(Values, row, column, DEPTH, STRIDE, B, N, True)
            others = tl.load(Others)
        else:
            others = tl.load(Others)
            block = tl.dot(own, tl.trans(others))
        block = weights(
            logits(block, PerPoint, scale, row, column, half, B), PerPoint, row, column, half, PRECISE
        )
        rounded = block.to(tl.float16)
        total += tl.sum(rounded.to(tl.float32), 1)  # as rounded, or a tight cluster's rows would not cancel
        sums = tl.dot(rounded, others, sums)
    Rows = Sums + (row + r).to(tl.int64) * (DEPTH + WEIGHT_COLUMNS)
    tl.store(Rows[:, None] + d[None, :], sums)
    tl.store(Rows + (DEPTH + WEIGHT_COLUMNS - 1), total)


@triton.jit(do_not_specialize=["half_blocks", "other_only"])
def engage_loss_weighted_sums(
    Values,
    PerPoint,
    Summary,
    Sums,
    half_blocks,
    other_only,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    B: tl.constexpr,
):
    """Weights times values for one block of rows, which are narrow enough to stay in registers."""
    first = tl.where((other_only != 0) & (tl.program_id(0) < half_blocks), half_blocks, 0)
    count = tl.where(other_only != 0, half_blocks, 2 * half_blocks)
    scale, half = tl.load(Summary) * PER_PRODUCT, half_blocks * B
    if tl.load(Summary + IS_PRECISE) != 0:
        sum_weighted(Values, PerPoint, scale, Sums, first, count, half, DEPTH, STRIDE, B, True)
    else:
        sum_weighted(Values, PerPoint, scale, Sums, first, count, half, DEPTH, STRIDE, B, False)
