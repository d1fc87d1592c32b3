"""The plain Python path: what a careful user writes without this package.

Unlike ``engage_ops.reference``, it draws with ``torch.rand`` and stays in float32.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

Pair = tuple[Tensor, Tensor]
SegmentMean = Callable[[Tensor, Tensor, int], Tensor]


@contextmanager
def tf32() -> Iterator[None]:
    """Tensor cores for a peer's float32 products. Our side must find torch's settings untouched."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.allow_tf32 = True  # the older switch, as it sets both and torch.compile reads either
    try:
        yield
    finally:
        matmul.allow_tf32 = before == "tf32"
        matmul.fp32_precision = before


def segment_mean(values: Tensor, graph: Tensor, graphs: int) -> Tensor:
    sums = values.new_zeros(graphs, *values.shape[1:]).index_add_(0, graph, values)
    counts = values.new_zeros(graphs).index_add_(0, graph, values.new_ones(len(graph))).clamp(min=1)
    return sums / counts.view(-1, *[1] * (values.dim() - 1))


def _rescaled_relu(raw: Tensor) -> Tensor:
    raw = raw.relu()
    least, most = raw.min(), raw.max()
    return (raw - least) / (most - least)


def sam_scores(z: Tensor, neighbors: Tensor) -> Tensor:
    return _rescaled_relu((z * F.normalize(z + z[neighbors].sum(dim=1))).sum(dim=1))


def graph_sam_scores(z: Tensor, neighbors: Tensor, batch: Tensor, mean: SegmentMean = segment_mean) -> Tensor:
    pooled = mean(z, batch, len(neighbors))
    return _rescaled_relu((z * F.normalize(pooled + pooled[neighbors].sum(dim=1))[batch]).sum(dim=1))


def _complementary(protected: Tensor, drawn: Tensor) -> Pair:
    return protected | drawn, protected | ~drawn


def guided_edge_mask(scores: Tensor, edge_index: Tensor, lam: float) -> Pair:
    phi = (scores[edge_index[0]] + scores[edge_index[1]]) / 2
    return _complementary(phi > phi.mean() + lam * phi.std(), torch.rand_like(phi) < phi)


def graph_edge_mask(
    scores: Tensor,
    edge_index: Tensor,
    lam: float,
    batch: Tensor,
    graphs: int,
    mean: SegmentMean = segment_mean,
) -> Pair:
    phi = (scores[edge_index[0]] + scores[edge_index[1]]) / 2
    graph = batch[edge_index[0]]
    average = mean(phi, graph, graphs)
    theta = average + lam * (mean(phi * phi, graph, graphs) - average**2).clamp(min=0).sqrt()
    return _complementary(phi > theta[graph], torch.rand_like(phi) < phi)


def guided_feature_mask(scores: Tensor, num_features: int, lam: float) -> Pair:
    drawn = torch.rand(len(scores), num_features, device=scores.device) < scores[:, None]
    return _complementary((scores > scores.mean() + lam * scores.std())[:, None], drawn)


def guided_features(scores: Tensor, x: Tensor, lam: float) -> Pair:
    mask1, mask2 = guided_feature_mask(scores, x.size(1), lam)
    return x * mask1, x * mask2


def random_views(x: Tensor, edge_index: Tensor, edge_drop: float, feature_drop: float) -> tuple[Pair, Pair]:
    """GRACE's: two edge masks, and two copies of `x` without some of its columns."""
    edges = torch.rand(2, edge_index.size(1), device=x.device) >= edge_drop
    columns = torch.rand(2, x.size(1), device=x.device) >= feature_drop
    return (edges[0], edges[1]), (x * columns[0], x * columns[1])


def guided_views(
    z: Tensor, neighbors: Tensor, x: Tensor, edge_index: Tensor, lam: float
) -> tuple[Tensor, ...]:
    scores = sam_scores(z, neighbors)
    return *guided_edge_mask(scores, edge_index, lam), *guided_features(scores, x, lam), scores


def aggregate(x: Tensor, edge_index: Tensor) -> Tensor:
    return torch.zeros_like(x).index_add_(0, edge_index[1], x.index_select(0, edge_index[0]))


def sparse_aggregate(edge_index: Tensor, nodes: int) -> Callable[[Tensor, Tensor], Tensor]:
    """Sorts the edges once. A mask is then the values of a CSR matrix."""
    order = (edge_index[1].long() * nodes + edge_index[0]).argsort()
    starts = F.pad(edge_index[1].bincount(minlength=nodes).cumsum(0), (1, 0)).int()
    columns = edge_index[0, order].int()

    def product(x: Tensor, mask: Tensor) -> Tensor:
        values = mask[order].to(x.dtype)
        return torch.sparse_csr_tensor(starts, columns, values, (nodes, nodes), check_invariants=False) @ x

    return product


def knn(z: Tensor, k: int, base: Tensor | None = None) -> Tensor:
    z, own = z.float(), int(base is None)  # without a base, each row first finds itself
    base = z if base is None else base
    half_norms, count = base.square().sum(dim=1) / 2, min(k + own, len(base))
    rows = max(256, 2 ** (30 if z.is_cuda else 22) // len(base))  # on the CPU, blocks that stay in cache
    blocks = [
        torch.addmm(half_norms, block, base.T, alpha=-1).topk(count, largest=False) for block in z.split(rows)
    ]
    return torch.cat([block.indices[:, own:] for block in blocks])


def clip_loss(z1: Tensor, z2: Tensor, temperature: Tensor) -> Tensor:
    logits = F.normalize(z1.float()) / temperature @ F.normalize(z2.float()).T
    twins = torch.arange(len(logits), device=logits.device)
    return (F.cross_entropy(logits, twins) + F.cross_entropy(logits.T, twins)) / 2


def info_nce(z1: Tensor, z2: Tensor, temperature: float) -> Tensor:
    z = F.normalize(torch.cat([z1, z2]).float())
    logits = (z / temperature @ z.T).fill_diagonal_(-torch.inf)
    return F.cross_entropy(logits, torch.arange(len(z), device=z.device).roll(len(z1)))
