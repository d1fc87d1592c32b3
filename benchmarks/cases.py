"""Who competes on each operator. Ours always goes through ``torch.ops.engage`` and draws its own seed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

import engage_ops
from benchmarks import peers
from benchmarks.compare import OURS
from benchmarks.inputs import Graph
from benchmarks.measure import Call

LAMBDA, NEIGHBORS, TEMPERATURE = 0.5, 4, 0.4
ops = torch.ops.engage


@dataclass
class Case:
    calls: dict[str, Call]
    # The fewest bytes that any implementation reads and writes, where bandwidth is the limit.
    bytes_moved: int | None = None
    # Those that can be captured in a CUDA graph.
    replayable: tuple[str, ...] = (OURS, "eager", "compile")
    recalls: dict[str, float] = field(default_factory=dict)


def _plain(function: Callable[..., Any], *args: Any) -> dict[str, Call]:
    return {
        "eager": partial(function, *args),
        "compile": partial(torch.compile(function, dynamic=False), *args),
    }


def _per_graph(function: Callable[..., Any], *args: Any) -> dict[str, Call]:
    calls = _plain(function, *args)
    if find_spec("torch_scatter"):
        from torch_scatter import segment_coo

        def mean(values: Tensor, graph: Tensor, graphs: int) -> Tensor:
            return segment_coo(values, graph, dim_size=graphs, reduce="mean")

        calls["torch-scatter"] = partial(function, *args, mean)
    return calls


def sam_scores(g: Graph) -> Case:
    if g.ptr is None:
        others = _plain(peers.sam_scores, g.z, g.neighbors)
    else:
        others = _per_graph(peers.graph_sam_scores, g.z, g.neighbors, torch.repeat_interleave(g.ptr.diff()))
    ours = partial(ops.sam_scores, g.z, g.neighbors, ptr=g.ptr)
    return Case({OURS: ours, **others}, g.z.nbytes + g.neighbors.nbytes + g.scores.nbytes)


def guided_edge_mask(g: Graph) -> Case:
    args = g.scores, g.edge_index, LAMBDA
    if g.ptr is None:
        others = _plain(peers.guided_edge_mask, *args)
    else:
        others = _per_graph(
            peers.graph_edge_mask, *args, torch.repeat_interleave(g.ptr.diff()), len(g.ptr) - 1
        )
    return Case({OURS: partial(ops.guided_edge_mask, *args, ptr=g.ptr), **others}, 18 * g.edge_index.size(1))


def guided_feature_mask(g: Graph) -> Case:
    args = g.scores, g.x.size(1), LAMBDA
    calls = {OURS: partial(ops.guided_feature_mask, *args), **_plain(peers.guided_feature_mask, *args)}
    return Case(calls, 2 * g.x.numel() + g.scores.nbytes)


def guided_features(g: Graph) -> Case:
    args = g.scores, g.x, LAMBDA
    calls = {OURS: partial(ops.guided_features, *args), **_plain(peers.guided_features, *args)}
    return Case(calls, 3 * g.x.nbytes + g.scores.nbytes)


def guided_views(g: Graph) -> Case | None:
    if g.ptr is not None:
        return None
    args = g.z, g.neighbors, g.x, g.edge_index, LAMBDA

    def separately() -> object:
        scores = ops.sam_scores(g.z, g.neighbors)
        return ops.guided_edge_mask(scores, g.edge_index, LAMBDA), ops.guided_features(scores, g.x, LAMBDA)

    calls = {OURS: partial(ops.guided_views, *args, LAMBDA), **_plain(peers.guided_views, *args)}
    moved = g.z.nbytes + g.neighbors.nbytes + 3 * g.x.nbytes + 18 * g.edge_index.size(1)
    return Case(calls | {"three ops": separately}, moved)


def select_edges(g: Graph) -> Case:
    """With the masks, against what PyG's users run for two random views."""
    from torch_geometric.utils import dropout_edge

    edges = g.edge_index
    calls = {
        OURS: lambda: ops.select_edges(edges, *ops.guided_edge_mask(g.scores, edges, LAMBDA)),
        "eager": lambda: [edges[:, mask] for mask in peers.guided_edge_mask(g.scores, edges, LAMBDA)],
        "dropout_edge": lambda: (dropout_edge(edges, 0.3), dropout_edge(edges, 0.3)),
    }
    return Case(calls, replayable=())


def aggregate(g: Graph) -> Case:
    """The sum over one view's edges. The gradient is the same work, on the reversed edges."""
    z, edges = g.z, g.edge_index
    mask = torch.rand(edges.size(1), device=z.device) < 0.6
    calls: dict[str, Call] = {
        OURS: partial(ops.aggregate, z, list(engage_ops.adjacency(edges, len(z))), mask)
    }
    if edges.size(1) * z.size(1) <= (2**32 if z.is_cuda else 2**30):  # these hold a row for each edge
        compiled = torch.compile(peers.aggregate, dynamic=True)
        calls["eager"] = lambda: peers.aggregate(z, edges[:, mask])
        calls["compile"] = lambda: compiled(z, edges[:, mask])
    if z.dtype == torch.float32:
        calls["torch.sparse"] = partial(peers.sparse_aggregate(edges, len(z)), z, mask)
    return Case(calls, replayable=(OURS,))


def GuidedAugment(g: Graph) -> Case | None:
    """The whole call on a PyG object: search, scores, masks and two filtered copies."""
    from torch_geometric.data import Data

    data = Data(g.x, g.edge_index)
    if g.ptr is not None:
        data.ptr, data.batch = g.ptr, torch.repeat_interleave(g.ptr.diff())
    if len(g.neighbors) > 5_000:
        return None  # the search is then all of the time

    def plain() -> list[Data]:
        if g.ptr is None:
            scores = peers.sam_scores(g.z, peers.knn(g.z, NEIGHBORS))
        else:
            neighbors = peers.knn(peers.segment_mean(g.z, data.batch, len(g.ptr) - 1), NEIGHBORS)
            scores = peers.graph_sam_scores(g.z, neighbors, data.batch)
        masks, features = (
            peers.guided_edge_mask(scores, g.edge_index, LAMBDA),
            peers.guided_features(scores, g.x, LAMBDA),
        )
        return [Data(x, g.edge_index[:, mask]) for x, mask in zip(features, masks, strict=True)]

    return Case(
        {OURS: partial(engage_ops.GuidedAugment(LAMBDA, LAMBDA), data, g.z), "eager": plain}, replayable=()
    )


def sampled_distances(z: Tensor) -> tuple[Tensor, Tensor]:
    """256 evenly spaced rows, and their true float64 distances to all other rows."""
    rows = torch.linspace(0, len(z) - 1, 256, device=z.device).long()
    exact = partial(torch.cdist, z[rows].double(), compute_mode="donot_use_mm_for_euclid_dist")
    distances = torch.cat([exact(part.double()) for part in z.split(2**16)], dim=1)
    return rows, distances.scatter_(1, rows[:, None], torch.inf)


def recall(z: Tensor, found: Tensor) -> float:
    """The share of sampled rows' neighbours that are no farther than the true k-th."""
    rows, distances = sampled_distances(z)
    limit = distances.topk(found.size(1), largest=False).values[:, -1:] * (1 + 1e-6)
    return (distances.gather(1, found[rows].long()) <= limit).float().mean().item()


def knn(g: Graph) -> Case | None:
    # Of a batch, the first nodes: molecules give thousands of identical embeddings.
    z = g.z if g.ptr is None else g.z[:30_000]
    if len(z) > (200_000 if z.is_cuda else 30_000):
        return None
    calls: dict[str, Any] = {OURS: partial(ops.knn, z, NEIGHBORS), "eager": partial(peers.knn, z, NEIGHBORS)}
    if z.is_cuda:
        calls["eager TF32"] = peers.tf32()(calls["eager"])
    if z.is_cuda and find_spec("flashlib"):
        from flashlib import flash_knn

        for name, points in (("flashlib float32", z), ("flashlib bfloat16", z.bfloat16())):
            calls[name] = lambda points=points: flash_knn(points, points, NEIGHBORS + 1)[1][:, 1:]
    if z.is_cpu and z.dtype == torch.float32 and find_spec("faiss"):
        import faiss

        calls["faiss"] = lambda: torch.from_numpy(faiss.knn(z.numpy(), z.numpy(), NEIGHBORS + 1)[1][:, 1:])
    return Case(calls, replayable=(OURS,), recalls={name: recall(z, call()) for name, call in calls.items()})


def knn_in_base(g: Graph) -> Case:
    z, base = torch.dropout(g.z, 0.2, train=True), g.z
    calls: dict[str, Any] = {
        OURS: partial(ops.knn, z, NEIGHBORS, base=base),
        "eager": partial(peers.knn, z, NEIGHBORS, base),
    }
    if z.is_cuda and find_spec("flashlib"):
        from flashlib import flash_knn

        calls["flashlib bfloat16"] = partial(flash_knn, z.bfloat16(), base.bfloat16(), NEIGHBORS)
    if z.is_cpu and find_spec("faiss"):
        import faiss

        calls["faiss"] = partial(faiss.knn, z.numpy(), base.numpy(), NEIGHBORS)
    return Case(calls, replayable=(OURS,))


def info_nce(
    g: Graph,
    ours: Callable[..., Tensor] = ops.info_nce,
    peer: Callable[..., Tensor] = peers.info_nce,
    learns: bool = False,
) -> Case | None:
    """Forward and backward."""
    rows = len(g.z)
    if g.ptr is not None or rows > (200_000 if g.z.is_cuda else 20_000):
        return None
    z1, z2 = (torch.dropout(g.z, 0.2, train=True).requires_grad_() for _ in range(2))
    learned = [z1.new_tensor(TEMPERATURE).requires_grad_()] * learns

    def step(loss: Callable[..., Tensor], bfloat16: bool = False) -> object:
        with torch.autocast(z1.device.type, torch.bfloat16, enabled=bfloat16):
            value = loss(z1, z2, *learned or [TEMPERATURE])
        return torch.autograd.grad(value, (z1, z2, *learned))

    calls: dict[str, Call] = {OURS: partial(step, ours)}
    if rows <= 20_000:  # beyond this the dense matrix fits no device
        calls["eager"] = partial(step, peer)
        compiled = torch.compile(peer, dynamic=False)
        if z1.is_cuda:
            calls["compile TF32"] = peers.tf32()(partial(step, compiled))
            calls["compile bfloat16"] = partial(step, compiled, bfloat16=True)
        else:
            calls["compile"] = partial(step, compiled)
    return Case(calls, replayable=(OURS,))


def clip_loss(g: Graph) -> Case | None:
    """Negatives from the other view alone, and a temperature that learns."""
    return info_nce(g, partial(engage_ops.info_nce, negatives="other"), peers.clip_loss, learns=True)


# Further forms of an operator, which a few inputs are enough for.
VARIANTS = ("knn_in_base", "clip_loss")
CASES: dict[str, Callable[[Graph], Case | None]] = {
    case.__name__: case
    for case in (
        sam_scores,
        guided_edge_mask,
        guided_feature_mask,
        guided_features,
        guided_views,
        select_edges,
        aggregate,
        knn,
        knn_in_base,
        info_nce,
        clip_loss,
        GuidedAugment,
    )
}
