"""From embeddings to scores in one call."""

from collections.abc import Callable

import torch
from torch import Tensor

from engage_ops.functional import knn, sam_scores
from engage_ops.ops import native
from engage_ops.ops.checks import at_least_float32

Search = Callable[[Tensor, int], Tensor]


def find_neighbors(z: Tensor, k: int, ptr: Tensor | None, search: Search) -> Tensor:
    """What ``sam_scores`` smooths over: the nearest nodes or, with ``ptr``, the nearest graphs."""
    points = z.detach()
    if ptr is not None:
        points = native.kernels._mean_pool.default(points, ptr).to(at_least_float32(z))
    return search(points, k)


def sam(z: Tensor, k: int = 4, *, ptr: Tensor | None = None, search: Search = knn) -> Tensor:
    """Pools, finds neighbours and scores: each node's importance in [0, 1], as float32 ``[N]``.

    Args:
        z: Node embeddings, ``[N, K]``.
        k: How many neighbours smooth the map; 0 gives the plain heat map.
        ptr: PyG's ``Batch.ptr``. Selects graph-level scores.
        search: ``(points, k) -> [rows, k]`` indices, such as :class:`IVFSearch`. The default is exact.
    """
    return sam_scores(z, find_neighbors(z, k, ptr, search), ptr=ptr)


def rescale(values: Tensor) -> Tensor:
    """Maps any importance to float32 in [0, 1] by its min and max, or to 0.5 if all are equal."""
    values = values.detach().double()
    if values.numel() == 0:
        return values.float()
    least, most = values.aminmax()
    torch._assert_async((most - least).isfinite(), "values must be finite, got NaN or infinity")
    return torch.where(least == most, 0.5, (values - least) / (most - least)).float()
