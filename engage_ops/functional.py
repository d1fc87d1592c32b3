"""The operators as typed functions. Equation numbers are those of the ENGAGE paper.

Shared arguments:

- ``ptr``: PyG's ``Batch.ptr``, the ``[G + 1]`` node offsets of a batch of graphs.
- ``seed``: an int or a one-element int64 tensor. The same seed and scores give the same views on
  every device. Without it, one is drawn from ``generator``, else from torch's global generator.
"""

import torch
from torch import Generator, Tensor

import engage_ops.ops  # noqa: F401  (registers the operators)
from engage_ops.ops.aggregate import Adjacency
from engage_ops.ops.seeds import as_seed


def sam_scores(z: Tensor, neighbors: Tensor, *, ptr: Tensor | None = None) -> Tensor:
    """The smoothed activation map (Eq. 5): how important each node is to an encoder.

    Args:
        z: Node embeddings, ``[N, K]``.
        neighbors: Each node's neighbours in embedding space, ``[N, k]``; with ``ptr``, each
            graph's, ``[G, k]``. ``k = 0`` gives the unsmoothed heat map.
        ptr: Selects graph-level scores.

    Returns:
        float32 ``[N]`` rescaled to [0, 1], or 0.5 if all are equal. No gradient.
    """
    return torch.ops.engage.sam_scores.default(z, neighbors, ptr=ptr)


def guided_edge_mask(
    scores: Tensor,
    edge_index: Tensor,
    lambda_e: float = 0.0,
    *,
    ptr: Tensor | None = None,
    undirected: bool = True,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Which edges each of two views keeps (Eq. 7).

    An edge's importance is the mean score of its ends. Above ``mean + lambda_e * std`` both views
    keep it. Otherwise view 1 keeps it with that probability, and view 2 when view 1 does not.

    Args:
        scores: Node scores in [0, 1], ``[N]``.
        edge_index: ``[2, E]``, in any order.
        lambda_e: Larger values protect fewer edges: ``inf`` none, ``-inf`` all.
        ptr: Selects one threshold per graph.
        undirected: Whether both directions and duplicates of an edge share one draw.

    Returns:
        Two bool ``[E]``; True means keep.
    """
    seed = as_seed(seed, scores.device)
    return torch.ops.engage.guided_edge_mask.default(
        scores, edge_index, lambda_e, ptr=ptr, undirected=undirected, seed=seed, generator=generator
    )


def guided_feature_mask(
    scores: Tensor,
    num_features: int,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Which features each of two views keeps (Eq. 9), as two bool ``[N, num_features]``.

    The rule is that of :func:`guided_edge_mask`, with the node's score and one draw per element.
    """
    return torch.ops.engage.guided_feature_mask.default(
        scores, num_features, lambda_f, ptr=ptr, seed=as_seed(seed, scores.device), generator=generator
    )


def guided_features(
    scores: Tensor,
    x: Tensor,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """``x`` (``[N, D]``) under the masks of :func:`guided_feature_mask` (Eq. 8), without storing them.

    The views have ``x``'s dtype, masked entries are exactly 0, and gradients flow to ``x``.
    """
    return torch.ops.engage.guided_features.default(
        scores, x, lambda_f, ptr=ptr, seed=as_seed(seed, scores.device), generator=generator
    )


def guided_views(
    z: Tensor,
    neighbors: Tensor,
    x: Tensor,
    edge_index: Tensor,
    lambda_e: float = 0.0,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    per_graph: bool = False,
    undirected: bool = True,
    seed: Tensor | int | None = None,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """:func:`sam_scores`, :func:`guided_edge_mask` and :func:`guided_features` in one kernel launch.

    Here ``ptr`` selects graph-level scores, and ``per_graph`` thresholds per graph.

    Returns:
        ``(edge_mask1, edge_mask2, x1, x2, scores)``, equal to the three calls with the same seed.
    """
    return torch.ops.engage.guided_views.default(
        z,
        neighbors,
        x,
        edge_index,
        lambda_e,
        lambda_f,
        ptr=ptr,
        per_graph=per_graph,
        undirected=undirected,
        seed=as_seed(seed, z.device),
        generator=generator,
    )


def select_edges(edge_index: Tensor, mask1: Tensor, mask2: Tensor) -> tuple[Tensor, Tensor]:
    """``(edge_index[:, mask1], edge_index[:, mask2])``, waiting for the device once."""
    return torch.ops.engage.select_edges.default(edge_index, mask1, mask2)


def aggregate(
    x: Tensor,
    adjacency: Adjacency,
    mask: Tensor | None = None,
    edge_weight: Tensor | None = None,
    *,
    norm: str = "sum",
) -> Tensor:
    """Each node's sum of its sources' rows of ``x``, over the edges that ``mask`` keeps.

    Args:
        x: ``[N, K]``, or ``[V, N, K]`` for several views at once.
        adjacency: From :func:`adjacency`.
        mask: bool ``[E]`` or ``[V, E]``, aligned with the columns of ``edge_index``. The default keeps all.
        edge_weight: ``[E]``. It gets a gradient, as ``x`` does.
        norm: "sum"; "mean" over the kept edges; or "gcn", with ``GCNConv``'s self-loops and scaling.

    Returns:
        Like ``x``, with a dimension for the views if ``x`` or ``mask`` has one.
    """
    return torch.ops.engage.aggregate.default(x, list(adjacency), mask, edge_weight, norm=norm)


def knn(z: Tensor, k: int, *, base: Tensor | None = None) -> Tensor:
    """Each row's nearest other rows by Euclidean distance: exact, nearest first, ties to the lower index.

    Args:
        z: The rows, ``[N, K]``.
        k: How many neighbours each gets.
        base: ``[M, K]``. The neighbours are then rows of this, with none left out.

    Returns:
        int64 ``[N, min(k, N - 1)]``; with ``base``, ``[N, min(k, M)]``.
    """
    op = torch.ops.engage.knn.default
    return op(z, k) if base is None else op(z, k, base=base)  # on few rows, even a keyword counts


def info_nce(z1: Tensor, z2: Tensor, temperature: float | Tensor = 0.5, *, negatives: str = "both") -> Tensor:
    """The NT-Xent loss (Eq. 1) of two views' embeddings, ``[N, K]`` each, in memory linear in ``N``.

    Each of the ``2N`` rows is an anchor, with its twin as the positive.

    Args:
        temperature: A number, or a tensor with one element, which then gets its gradient.
        negatives: ``"both"`` takes all other rows, and ``"other"`` those of the other view alone.

    Returns:
        The mean loss: float64 for float64 input, otherwise float32.
    """
    if isinstance(temperature, Tensor):
        return torch.ops.engage._info_nce_learned.default(z1, z2, temperature, negatives)
    return torch.ops.engage.info_nce.default(z1, z2, temperature, negatives=negatives)
