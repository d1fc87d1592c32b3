"""Exact neighbour search. csrc/core/knn.h explains the bounds that make it exact."""

import torch
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.checks import at_least_float32, check_embeddings, check_neighbor_count
from engage_ops.ops.registration import fake, public_op, python_kernel
from engage_ops.ops.tiling import FIXED_ONE, PLANS, upper_tiles


def _cosine_error(operand: Tensor) -> float:
    """The most that the GEMM can be off for two unit vectors: rounded operands, then the sum."""
    width = operand.size(1)
    if operand.dtype == torch.int16:
        step = 0.51 * width**0.5 / FIXED_ONE  # how far rounding can move one vector
        return 2 * step + step**2 + 2.0**-19  # integers sum exactly
    rounding = torch.finfo(operand.dtype).eps
    precision = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    if operand.is_cpu and precision not in ("none", "ieee"):
        rounding = 2 * torch.finfo(torch.bfloat16).eps  # the user lets oneDNN multiply in fewer bits
    return rounding + (width + 8) * 2.0**-22


@python_kernel("(Tensor z, int k) -> Tensor")
def _knn(z: Tensor, k: int) -> Tensor:
    k = min(k, z.size(0) - 1)
    if k <= 0:
        return z.new_empty((z.size(0), 0), dtype=torch.int64)
    z, plan = z.to(at_least_float32(z)).contiguous(), PLANS["knn", z.device.type]
    operand, bounds, distances, neighbors = native.kernels._knn_setup.default(z, k, plan.operand)
    error = _cosine_error(operand)
    for row, column, cosines in upper_tiles(plan, operand, operand):
        native.kernels._knn_tile.default(z, cosines, row, column, error, bounds, distances, neighbors)
    return neighbors


@fake("_knn")
@fake("_knn_direct")
def _(z: Tensor, k: int) -> Tensor:
    columns = torch.sym_max(torch.sym_min(k, z.size(0) - 1), 0)
    return z.new_empty((z.size(0), columns), dtype=torch.int64)


@public_op("(Tensor z, int k) -> Tensor")
def knn(z: Tensor, k: int) -> Tensor:
    check_embeddings("z", z)
    check_neighbor_count(k)
    rows, width = z.shape
    work = rows * rows * (width + 32)
    # Symbolic sizes take the general route, so that one compiled graph serves all of them.
    if (
        isinstance(work, int)
        and work <= PLANS["knn", "cpu" if z.is_cpu else "cuda"].direct_work
        and k > 0
        and rows > 1
    ):
        points = z if z.element_size() >= 4 else z.float()
        return native.kernels._knn_direct.default(points, min(k, rows - 1))
    return torch.ops.engage._knn.default(z, k)
