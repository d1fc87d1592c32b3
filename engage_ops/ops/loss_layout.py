"""Where the loss keeps its points, and which pairs of them it visits. csrc/core/info_nce.h has the arrays."""

from typing import NamedTuple

import torch
from torch import Tensor

from engage_ops.ops import native
from engage_ops.ops.tiling import DEPTH_STEP, PLANS, Plan, Region, round_up

# Below this, the rounding of 16-bit operands would show in the result.
LOW_TEMPERATURE = 0.1
# As kWeightColumns, kPerPoint and kCentre.
WEIGHT_COLUMNS, PER_POINT, CENTRE = 8, 6, 4

State = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]  # the loss, unit, per_point, summary and sums


class Layout(NamedTuple):
    """View 1, then view 2, each padded to ``half`` rows. Its sizes may be symbolic."""

    plan: Plan
    is_fused: bool
    pairs: int
    anchors: int | None  # the first pairs, if only their loss is wanted
    other_only: bool
    with_gradient: bool
    half: int
    depth: int  # the columns that are multiplied
    sum_width: int

    @staticmethod
    def of(z: Tensor, other_only: bool, anchors: int | None, with_gradient: bool) -> "Layout":
        (pairs, width), plan = z.shape, PLANS["info_nce", "cuda" if z.is_cuda else "cpu"]
        is_fused = plan.is_fused and z.dtype != torch.float64
        # Tiles begin at multiples of a block, and only some regions begin with view 2.
        step = plan.block if is_fused or other_only or anchors is not None else plan.block // 2
        half = round_up(torch.sym_max(pairs, 1), step)
        depth = round_up(torch.sym_max(width, 1), DEPTH_STEP) if is_fused else round_up(width, 8)
        sum_width = depth + WEIGHT_COLUMNS if is_fused else round_up(width + 1, 8)
        return Layout(
            plan, is_fused, pairs, anchors, other_only, with_gradient, half, depth, sum_width * with_gradient
        )

    def regions(self) -> list[Region]:
        """Together they hold each pair of negatives with an anchor in it once, on or above the diagonal."""
        half, points = self.half, range(2 * self.half)
        if self.pairs < 2:
            return []
        if self.anchors is None:
            return [(points[:half], points[half:]) if self.other_only else (points, points)]
        own = round_up(self.anchors, self.plan.block)
        first, second = points[:own], points[half : half + own]
        regions = [(first, points[half:])] if self.other_only else [(first, points), (second, points[half:])]
        return [*regions, (points[own:half], second)]

    def margins(self, per_point: Tensor, summary: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        anchors = self.pairs if self.anchors is None else self.anchors
        return native.kernels._info_nce_margins.default(
            per_point, summary, slots, self.pairs, anchors, self.sum_width
        )
