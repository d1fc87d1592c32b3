"""Cuts a symmetric product into tiles and multiplies them, for knn and info_nce alike."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from engage_ops.ops import dense, native
from engage_ops.ops.checks import at_least_float32

# What stands for 1 in an int16 operand, as kFixedOne in csrc/core/fixed_product.h.
FIXED_ONE = 32767
# Float16 operands are padded to a multiple of this width.
DEPTH_STEP = 64
HAS_FIXED_POINT = native.CPU_LIBRARY != "_cpu_portable"

Region = tuple[range, range]  # rows, columns
Tiles = Iterable[tuple[int, int, Tensor]]  # first row, first column, values


@dataclass(frozen=True)
class Plan:
    """How one op multiplies on one kind of device."""

    operand: torch.dtype
    rows: int  # multiples of `block`, like all sizes of tiles
    columns: int
    # Up to this size the matrix is one tile: there, launches cost more than symmetry saves.
    whole: int = 0
    # Up to this size, info_nce keeps its tiles for the gradient.
    kept: int = 6144
    # Up to this much work, in rows^2 * (width + 32), knn needs no tiles: their set-up would cost more.
    direct_work: int = 2**22
    # Rows are padded to a multiple of this, which is also what one Triton program takes.
    block: int = 32
    # A launch that writes no tile covers this many blocks each way. Its scratch grows with that.
    span: int = 0
    # Up to this size, the fused loss multiplies what float16 rounds away at any temperature.
    precise_rows: int = 1024

    @property
    def is_fused(self) -> bool:
        return self.operand == torch.float16


# A CPU tile stays in the last-level cache. A GPU tile fills the chip, and takes 128 MiB in float16.
_ON_GPU = Plan(torch.float16, rows=2048, columns=32768, whole=8192, block=128)
PLANS = {
    ("knn", "cpu"): Plan(torch.int16 if HAS_FIXED_POINT else torch.float32, rows=256, columns=4096),
    ("knn", "cuda"): replace(_ON_GPU, span=256),
    ("info_nce", "cpu"): Plan(torch.float32, rows=512, columns=4096),
    ("info_nce", "cuda"): replace(_ON_GPU, span=128),
}


@functools.cache
def triton_multiplies(device: torch.device) -> bool:
    """Before sm_80 Triton uses no tensor cores, so there its kernels start from cuBLAS's product."""
    return torch.cuda.get_device_capability(device) >= (8, 0)


def cpu_may_round() -> bool:
    """Whether the user lets oneDNN multiply float32 in fewer bits."""
    backend: Any = torch.backends.mkldnn
    return backend.matmul.fp32_precision not in ("none", "ieee")


def _takes_own_product(a: Tensor) -> bool:
    return dense.OWN_PRODUCT and a.is_cpu and a.dtype == torch.float32 and not cpu_may_round()


def multiply(a: Tensor, b: Tensor, buffer: Tensor | None = None) -> Tensor:
    """``a @ b`` summed and returned in at least float32, whatever autocast says. May use ``buffer``."""
    if _takes_own_product(a):
        return dense.product(a, b)
    if a.dtype == torch.float16:
        if not torch.backends.cuda.matmul.allow_fp16_accumulation:
            return torch.mm(a, b, out_dtype=torch.float32)
        # That setting would sum in float16. Halves are exact in float32, and in TF32 too.
        a, b = a.float(), b.float()
    shape = a.size(0), b.size(1)
    if buffer is None:
        out = a.new_empty(shape, dtype=at_least_float32(a))
    else:
        out = buffer.as_strided(shape, (shape[1], 1))
    if a.dtype == torch.int16:
        native.kernels._fixed_product.default(a, b.T, out)
        return out
    return torch.mm(a, b, out=out)


def add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    if _takes_own_product(a):
        total.add_(dense.product(a, b))
    elif a.dtype == total.dtype:
        total.addmm_(a, b)
    elif torch.backends.cuda.matmul.allow_fp16_accumulation:
        total.add_(multiply(a, b))
    else:
        torch.addmm(total, a, b, out_dtype=torch.float32, out=total)


def rows_of(matrix: Tensor, rows: range) -> Tensor:
    """On a small batch, even slicing counts."""
    return matrix if len(rows) == matrix.size(0) else matrix[rows.start : rows.stop]


def add_mirrored_product(total: Tensor, row: int, column: int, tile: Tensor, values: Tensor) -> None:
    """Adds a tile's part of ``symmetric matrix @ values``, and that of its mirror image."""
    rows, columns = range(row, row + tile.size(0)), range(column, column + tile.size(1))
    add_product(rows_of(total, rows), tile, rows_of(values, columns))
    if mirrored := range(max(column, rows.stop), columns.stop):
        add_product(rows_of(total, mirrored), tile[:, -len(mirrored) :].T, rows_of(values, rows))


def round_up(count: int, step: int) -> int:
    return (count + step - 1) // step * step


def cut(regions: Iterable[Region], height: int, length: int) -> Iterator[Region]:
    """Cuts regions into tiles. Where a region meets the diagonal, what lies below is left out.

    Strips of rows come last to first, so that each point meets a long row of candidates before the
    short columns of the strips above it.
    """
    for rows, columns in regions:
        for row in reversed(rows[::height]):
            for column in range(row if row in columns else columns.start, columns.stop, length):
                yield (
                    range(row, min(row + height, rows.stop)),
                    range(column, min(column + length, columns.stop)),
                )


def products(plan: Plan, operand: Tensor, regions: list[Region], lasting: bool = False) -> Tiles:
    """Yields the tiles of ``operand @ operand.T``. Unless ``lasting``, each may overwrite the last."""
    size = operand.size(0)
    if size <= max(plan.whole, plan.rows) and regions == [(range(size), range(size))]:
        yield 0, 0, multiply(operand, operand.T)
        return
    area = min(plan.rows, size) * min(plan.columns, size)
    is_new = lasting or _takes_own_product(operand)
    buffer = None if is_new else operand.new_empty(area, dtype=at_least_float32(operand))
    for rows, columns in cut(regions, plan.rows, plan.columns):
        yield rows.start, columns.start, multiply(rows_of(operand, rows), rows_of(operand, columns).T, buffer)
