"""Quantised neighbour search through faiss."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from engage_ops.functional import knn
from engage_ops.ops.checks import at_least_float32, check_embeddings, check_neighbor_count

# With fewer points for each list than this, faiss's k-means is unreliable and says so.
POINTS_PER_LIST = 39
# The most lists that faiss probes on a GPU.
MAX_PROBES = 2048
# Faiss holds a distance and an index for each probe of each query. This many go into one call.
PROBES_AT_ONCE = 2**22
# On a GPU it works within a buffer, which by default takes 1.5 GiB.
GPU_SCRATCH_BYTES = 2**28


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
        if not z.isfinite().all():
            raise RuntimeError("z must be finite, got NaN or infinity")
        points = _standardized(z)
        if not points.norm(dim=1).max() < 1e15:
            return knn(z, k)  # no float32 holds the squares of both the outliers and the rest

        with torch.cuda.device_of(z):
            index = _empty_index(faiss, z, lists)
            index.cp.max_points_per_centroid = 64
            index.train_c(rows, faiss.cast_integer_to_float_ptr(points.data_ptr()))
            index.add_c(rows, faiss.cast_integer_to_float_ptr(points.data_ptr()))
            index.nprobe = min(self.probes, MAX_PROBES) if z.is_cuda else self.probes
            found = _search(faiss, index, points, k + 1)
            # Faiss pads with -1 where the probed lists hold too few points. Those rows look further.
            while len(short := (found < 0).any(dim=1).nonzero().flatten()):
                if index.nprobe >= min(lists, MAX_PROBES):
                    return knn(z, k)
                index.nprobe = min(4 * index.nprobe, lists, MAX_PROBES)
                found[short] = _search(faiss, index, points[short], k + 1)

        # A row is left out by index. Among duplicates it may be missing; then the farthest goes.
        is_self = found == torch.arange(rows, device=z.device)[:, None]
        return found.gather(1, is_self.byte().argsort(dim=1, stable=True)[:, :k])


def _standardized(z: Tensor) -> Tensor:
    """Typical rows at the origin and at length 1: faiss expands the squares, in float32."""
    points, step = z.detach().to(at_least_float32(z)), max(len(z) // 256, 1)
    points = points - points[::step].median(dim=0).values
    sizes = points[::step].abs().amax(dim=1)
    typical = sizes[sizes > 0].median() if sizes.any() else points.abs().max()
    return points.div_(typical.where(typical > 0, 1)).float().contiguous()


def _empty_index(faiss: ModuleType, z: Tensor, lists: int) -> Any:
    if not z.is_cuda:
        return faiss.index_factory(z.size(1), f"IVF{lists},Flat")
    config, resources = faiss.GpuIndexIVFFlatConfig(), faiss.StandardGpuResources()
    config.device = z.get_device()
    resources.setTempMemory(GPU_SCRATCH_BYTES)
    stream = torch.cuda.current_stream(z.device).cuda_stream
    resources.setDefaultStream(z.get_device(), faiss.cast_integer_to_cudastream_t(stream))
    return faiss.GpuIndexIVFFlat(resources, z.size(1), lists, faiss.METRIC_L2, config)


def _search(faiss: ModuleType, index: Any, queries: Tensor, count: int) -> Tensor:
    """By address: faiss's own adapter for tensors would patch every index in the process."""
    found = queries.new_empty((len(queries), count), dtype=torch.int64)
    step = max(PROBES_AT_ONCE // index.nprobe, 1)
    for part, results in zip(queries.split(step), found.split(step), strict=True):
        distances = part.new_empty(results.shape)
        index.search_c(
            len(part),
            faiss.cast_integer_to_float_ptr(part.data_ptr()),
            count,
            faiss.cast_integer_to_float_ptr(distances.data_ptr()),
            faiss.cast_integer_to_idx_t_ptr(results.data_ptr()),
        )
    return found


def _import_faiss(on_gpu: bool) -> ModuleType:
    package = "faiss-gpu" if on_gpu else "faiss-cpu"
    advice = (
        f"IVFSearch needs {package} for {'CUDA' if on_gpu else 'CPU'} tensors: pip install {package}"
        " (faiss-cpu and faiss-gpu share one folder, so uninstall the other first)"
    )
    try:
        import faiss
    except ImportError as error:
        raise ImportError(advice) from error
    if on_gpu and not hasattr(faiss, "StandardGpuResources"):
        raise ImportError(advice)
    return faiss
