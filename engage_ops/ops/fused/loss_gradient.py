"""The quadratic part of the loss's gradient, by the two routes of loss_sums.py."""

import triton
import triton.language as tl

from engage_ops.ops.fused.blocks import TILE, block_of, own_block, product, tile_product
from engage_ops.ops.fused.loss_sums import (
    FACTOR,
    IS_PRECISE,
    LOG2E,
    OFFSET,
    PER_PRODUCT,
    WEIGHT_COLUMNS,
    logits,
)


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
        else:
            row, column, route = (
                (first_row + down) * B,
                (first_column + across) * B,
                tl.load(Summary + IS_PRECISE),
            )
            for precise in tl.static_range(2):
                if route == precise:
                    block = tile_product(
                        Values, Given, first_row, first_column, columns, DEPTH, STRIDE, B, precise
                    )
                    block = logits(block, PerPoint, scale, row, column, half, B)
                    block = weights(block, PerPoint, row, column, half, precise)
                    tl.store(block_of(Weights, down, across, columns, B), block.to(tl.float16))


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
