"""ReLU, BatchNorm and the readout, without storing BatchNorm's output. See csrc/core/batch_norm.h.

Rows are float32 ``[views, rows, width]``, and each view has its own statistics. ``ptr`` holds the graphs'
offsets. The rows from ``ptr[-1]`` on are padding, which reaches no statistic and gets no gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from engage_ops.ops import native
from engage_ops.ops.registration import fake

# As Pieces::kChunk.
CHUNK = 256

# Adds a tensor up over the processes that share the statistics.
Share = Callable[[Tensor], Tensor]


class Statistics(NamedTuple):
    affine: Tensor  # [views, 2, width]: the normalised rows are x * affine[:, 0] + affine[:, 1]
    moments: Tensor  # [views, 2, width]: the mean, and 1 / deviation
    frozen: bool  # whether those are the running ones

    def apply(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.affine[:, 1:], x, self.affine[:, :1])


def normalize(
    x: Tensor, ptr: Tensor, norm: nn.BatchNorm1d, share: Share | None, pool: bool
) -> tuple[Statistics, Tensor | None]:
    """The statistics by which ``norm`` would normalise x and, if asked, each graph's mean of the result."""
    if norm.training or pool:
        sums, totals = native.kernels._moments.default(x, ptr, None, None)
    mean, variance = norm.running_mean, norm.running_var
    assert mean is not None and variance is not None
    if norm.training:
        state = norm.weight, norm.bias, mean, variance, norm.num_batches_tracked, norm.momentum, norm.eps
        affine, moments = native.kernels._batch_norm.default(share(totals) if share else totals, *state)
    else:
        inverse = (variance + norm.eps).rsqrt()
        scale = norm.weight * inverse
        both = torch.stack([scale, norm.bias - mean * scale, mean, inverse])
        affine, moments = both.expand(x.size(0), -1, -1).chunk(2, dim=1)
    means = native.kernels._readout.default(sums, ptr, x.size(1), affine) if pool else None
    return Statistics(affine, moments, not norm.training), means


def normalize_backward(
    x: Tensor,
    ptr: Tensor,
    statistics: Statistics,
    share: Share | None,
    grad: Tensor | None,
    graph_grad: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Back through BatchNorm and the ReLU that made x. It overwrites ``grad``.

    A normalised row's gradient is its row of ``grad`` plus its graph's row of ``graph_grad``.

    Returns:
        The gradient of the ReLU's input, its column sums, and the gradients of the weight and the bias.
    """
    totals = native.kernels._moments.default(x, ptr, grad, graph_grad)[1]
    gates, of_weight, of_bias = native.kernels._batch_norm_gradient.default(totals, *statistics)
    if share:  # the parameters' gradients stay this process's own
        gates = native.kernels._batch_norm_gradient.default(share(totals), *statistics)[0]
    gated = torch.empty_like(x) if grad is None else grad
    sums = native.kernels._gate.default(x, ptr, gated, grad is not None, graph_grad, gates)
    return gated, sums, of_weight, of_bias


def relu_backward(x: Tensor, ptr: Tensor, grad: Tensor) -> Tensor:
    """Takes ``grad`` back through the ReLU that made x, in place, and returns its column sums."""
    return native.kernels._gate.default(x, ptr, grad, True, None, None)


def graph_means(x: Tensor, ptr: Tensor) -> Tensor:
    """``[views, graphs, width]``, without a gradient."""
    sums = native.kernels._moments.default(x, ptr, None, None)[0]
    return native.kernels._readout.default(sums, ptr, x.size(1), None)


@fake("_moments")
def _(x: Tensor, ptr: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    views, rows, width = x.shape
    sums = x.new_empty((views, ptr.size(0) + rows // CHUNK, 2, width), dtype=torch.float64)
    return sums, sums.new_empty(views, 2 * width + 1)


@fake("_batch_norm")
def _(totals: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    shape = totals.size(0), 2, weight.size(0)
    return weight.new_empty(shape), weight.new_empty(shape)


@fake("_batch_norm_gradient")
def _(totals: Tensor, affine: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    views, width = affine.size(0), affine.size(2)
    return affine.new_empty(views, 4, width), affine.new_empty(width), affine.new_empty(width)


@fake("_gate")
def _(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.size(2))


@fake("_readout")
def _(sums: Tensor, ptr: Tensor, *_: Any) -> Tensor:
    return sums.new_empty((sums.size(0), ptr.size(0) - 1, sums.size(3)), dtype=torch.float32)
