"""What the kernels share: which block of a tile a program takes, and that block of the product."""

import threading

import triton
import triton.language as tl
from torch import Tensor

from engage_ops.ops import tiling
from engage_ops.ops.tiling import Region

# Columns of the operands that one turn of a product's loop takes.
STEP = tl.constexpr(tiling.DEPTH_STEP)
# Programs go down this many blocks before they move on, so that neighbours share operands in the L2 cache.
BAND = tl.constexpr(16)
# A first launch compiles, which Triton does not promise to do safely from several threads.
launching = threading.Lock()
OPTIONS = {"num_stages": 3, "enable_fp_fusion": True}
TILE = ["first_row", "rows", "first_column", "columns"]


def in_blocks(tile: Region, block: int) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
    """The grid for a tile, and the kernel's arguments ``TILE``."""
    rows, columns = len(tile[0]) // block, len(tile[1]) // block
    grid = BAND.value * columns, -(-rows // BAND.value)
    return grid, (tile[0].start // block, rows, tile[1].start // block, columns)


def launch_shape(given: Tensor | None) -> dict[str, int]:
    """Four warps beat eight at multiplying. Reading a given block takes more registers."""
    return OPTIONS | {"num_warps": 4 if given is None else 8}


@triton.jit
def own_block():
    """Within the tile. The row may lie beyond it."""
    return tl.program_id(1) * BAND + tl.program_id(0) % BAND, tl.program_id(0) // BAND


@triton.jit
def product(
    Operand,
    row,
    column,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    PRECISE: tl.constexpr,
):
    """M rows from `row` on, times N rows from `column` on.

    If PRECISE, each row ends in what float16 rounded away, and those small products come first.
    """
    k = tl.arange(0, STEP)
    left = Operand + row.to(tl.int64) * STRIDE + (tl.arange(0, M)[:, None] * STRIDE + k[None, :])
    right = Operand + column.to(tl.int64) * STRIDE + (tl.arange(0, N)[None, :] * STRIDE + k[:, None])
    total = tl.zeros((M, N), tl.float32)
    if PRECISE:
        for start in range(0, DEPTH, STEP):
            total = tl.dot(tl.load(left + (STRIDE - DEPTH + start)), tl.load(right + start), total)
        for start in range(0, DEPTH, STEP):
            total = tl.dot(tl.load(left + start), tl.load(right + (STRIDE - DEPTH + start)), total)
    for start in range(0, DEPTH, STEP):
        total = tl.dot(tl.load(left + start), tl.load(right + start), total)
    return total


@triton.jit
def block_of(Matrix, down, across, columns, B: tl.constexpr):
    """The addresses of one block in a matrix of the tile's shape."""
    r = tl.arange(0, B)
    return Matrix + ((down * B + r)[:, None] * (columns * B) + (across * B + r)[None, :])


@triton.jit
def tile_product(
    Operand,
    Given,
    first_row,
    first_column,
    columns,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    B: tl.constexpr,
    PRECISE: tl.constexpr,
):
    """This program's block. Where Triton has no tensor cores, cuBLAS has `Given` the whole tile."""
    down, across = own_block()
    if Given is None:
        total = product(
            Operand, (first_row + down) * B, (first_column + across) * B, DEPTH, STRIDE, B, B, PRECISE
        )
    else:
        total = tl.load(block_of(Given, down, across, columns, B))
    return total
