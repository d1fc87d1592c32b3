"""Quantised neighbour search through faiss."""

import math
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

from engage_ops.functional import knn
from engage_ops.ops.checks import at_least_float32, check_embeddings, check_neighbor_count

# With fewer points for each list than this, faiss's k-means is unreliable and says so.
POINTS_PER_LIST = 39
# The most lists that faiss probes on a GPU.
MAX_PROBES = 2048


@dataclass(frozen=True)
class IVFSearch:
    """Approximate neighbours from a faiss inverted-file index, built anew at each call.

    Pass it as ``search=`` to :func:`engage_ops.sam` or :class:`engage_ops.GuidedAugment`. Like
    :func:`engage_ops.knn` it returns int64 ``[N, min(k, N - 1)]`` valid indices of other rows.

    Args:
        lists: How many clusters to make. The default is the square root of the number of rows.
        probes: How many clusters each row searches. More are slower and miss fewer neighbours.
    """

    lists: int | None = None
    probes: int = 8

    def __post_init__(self) -> None:
        if self.probes < 1 or (self.lists is not None and self.lists < 1):
            raise ValueError(f"lists and probes must be at least 1, got {self.lists} and {self.probes}")

    def __call__(self, z: Tensor, k: int) -> Tensor:
        check_embeddings("z", z)
        check_neighbor_count(k)
        faiss = _import_faiss(z.is_cuda)
        rows, width = z.shape
        lists = min(self.lists or math.isqrt(rows), rows // POINTS_PER_LIST)
        if lists <= self.probes or not 0 < k < rows or width == 0:
            return knn(z, k)  # there is nothing to skip
        points = z.detach().to(at_least_float32(z))
        # Faiss expands the squares in float32, which cancels badly far from the origin.
        points = (points - points.mean(dim=0)).float().contiguous()
        if not points.isfinite().all():
            raise RuntimeError("z must be finite, got NaN or infinity")

        if z.is_cuda:
            config = faiss.GpuIndexIVFFlatConfig()
            config.device = z.device.index
            resources = faiss.StandardGpuResources()
            index = faiss.GpuIndexIVFFlat(resources, width, lists, faiss.METRIC_L2, config)
        else:
            index = faiss.index_factory(width, f"IVF{lists},Flat")
        index.cp.max_points_per_centroid = 64
        index.train(points)
        index.add(points)

        index.nprobe = self.probes
        found = index.search(points, k + 1)[1]
        # Faiss pads with -1 where the probed lists hold too few points. Those rows look further.
        while len(short := (found < 0).any(dim=1).nonzero().flatten()):
            if index.nprobe >= min(lists, MAX_PROBES):
                return knn(z, k)
            index.nprobe = min(4 * index.nprobe, lists, MAX_PROBES)
            found[short] = index.search(points[short], k + 1)[1]

        # A row is left out by index. Among duplicates it may be missing; then the farthest goes.
        is_self = found == torch.arange(rows, device=z.device)[:, None]
        return found.gather(1, is_self.byte().argsort(dim=1, stable=True)[:, :k])


def _import_faiss(on_gpu: bool) -> ModuleType:
    package = "faiss-gpu" if on_gpu else "faiss-cpu"
    advice = (
        f"IVFSearch needs {package} for {'CUDA' if on_gpu else 'CPU'} tensors: pip install {package}"
        " (faiss-cpu and faiss-gpu share one folder, so uninstall the other first)"
    )
    try:
        import faiss
        import faiss.contrib.torch_utils  # lets indexes take tensors, on torch's current stream
    except ImportError as error:
        raise ImportError(advice) from error
    if on_gpu and not hasattr(faiss, "StandardGpuResources"):
        raise ImportError(advice)
    return faiss
