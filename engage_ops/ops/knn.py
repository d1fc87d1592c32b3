"""Exact neighbour search. csrc/core/knn.h explains the bounds that make it exact."""

import torch
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.checks import at_least_float32, check_beside, check_embeddings, check_neighbor_count
from engage_ops.ops.registration import fake, public_op, python_kernel
from engage_ops.ops.tiling import DEPTH_STEP, FIXED_ONE, PLANS, cpu_may_round, products, round_up


def _cosine_error(operand: Tensor) -> float:
    """The most that the GEMM can be off for two unit vectors: rounded operands, then the sum."""
    width = operand.size(1)
    if operand.dtype == torch.int16:
        step = 0.51 * width**0.5 / FIXED_ONE  # how far rounding can move one vector
        return 2 * step + step**2 + 2.0**-19  # integers sum exactly
    rounding = torch.finfo(operand.dtype).eps
    if operand.is_cpu and cpu_may_round():
        rounding = 2 * torch.finfo(torch.bfloat16).eps
    return rounding + (width + 8) * 2.0**-22


def _candidates(z: Tensor, base: Tensor | None) -> int:
    return z.size(0) - 1 if base is None else base.size(0)


def _in_one_precision(z: Tensor, base: Tensor | None) -> tuple[Tensor, Tensor | None]:
    if base is None:
        return z if z.element_size() >= 4 else z.float(), None
    dtype = at_least_float32(z, base)
    return z.to(dtype), base.to(dtype)


@python_kernel("(Tensor z, Tensor? base, int k) -> Tensor")
def _knn(z: Tensor, base: Tensor | None, k: int) -> Tensor:
    k = max(min(k, _candidates(z, base)), 0)
    if k == 0 or z.size(0) == 0:
        return z.new_empty((z.size(0), k), dtype=torch.int64)
    z, base = _in_one_precision(z.contiguous(), None if base is None else base.contiguous())
    plan = PLANS["knn", "cpu" if z.is_cpu else "cuda"]
    depth = round_up(max(z.size(1), 1), DEPTH_STEP if plan.is_fused else 8)
    operand, *state = native.kernels._knn_setup.default(z, base, k, plan.block, depth, plan.operand)
    error, points = _cosine_error(operand), range(operand.size(0))
    first_query = 0 if base is None else round_up(base.size(0), plan.block)
    region = points[first_query:], points[: first_query or None]
    if plan.is_fused:
        from engage_ops.ops.fused import blocks, search

        with blocks.launching, torch.cuda.device_of(z):
            search.find_neighbors(plan, z, base, operand, region, error, state)
    else:
        for row, column, cosines in products(plan, operand, [region]):
            native.kernels._knn_tile.default(z, base, cosines, row, column, error, *state)
    return state[-1]


@fake("_knn")
@fake("_knn_direct")
def _(z: Tensor, base: Tensor | None, k: int) -> Tensor:
    columns = torch.sym_max(torch.sym_min(k, _candidates(z, base)), 0)
    return z.new_empty((z.size(0), columns), dtype=torch.int64)


@public_op("(Tensor z, int k, *, Tensor? base=None) -> Tensor")
def knn(z: Tensor, k: int, *, base: Tensor | None = None) -> Tensor:
    check_embeddings("z", z)
    check_neighbor_count(k)
    rows, width = z.shape
    work = rows * rows * (width + 32)
    if base is not None:
        check_embeddings("base", base)
        check_beside("base", base, "z", z)
        if base.size(1) != width:
            raise RuntimeError(f"base must have the width of z, {width}, got {list(base.shape)}")
        work = torch.sym_max(rows, base.size(0)) * base.size(0) * (width + 32)
    # Symbolic sizes take the general route, so that one compiled graph serves all of them.
    if isinstance(work, int) and work <= PLANS["knn", "cpu" if z.is_cpu else "cuda"].direct_work:
        columns = min(k, rows - 1 if base is None else base.size(0))
        if columns > 0:
            z, base = _in_one_precision(z, base)
            return native.kernels._knn_direct.default(z, base, columns)
    return torch.ops.engage._knn.default(z, base, k)
