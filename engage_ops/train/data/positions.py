"""Features for a single graph that has none: where each node lies in the graph's low frequencies.

Eigenvectors turn and swap when a graph grows, so the positions are stored. A node that arrives later gets
the mean of its neighbours'.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from engage_ops.ops.dense import product
from engage_ops.ops.sparse import Pattern, SparseMatrix

from ..precision import true_float32
from .graph import Graph

WIDTH, LARGE_WIDTH, LARGE_GRAPH = 256, 128, 100_000
NODES_PER_COLUMN = 16  # with more columns, a small graph's nodes would be all unlike
ROUNDS, STEPS = 10, 4  # of subspace iteration, and products in each
ROW_LENGTH, DEGREE_WEIGHT = 4.0, 0.5
REACH = 8  # hops from a known node, within which a new one gets a position
# A graph is the fitted one, grown or pruned, if it has this share of a sample of the fitted edges.
WITNESSES, SAME_GRAPH = 1000, 0.3


def fit_positions(graph: Graph, ids: Sequence[str] | None) -> dict[str, Any]:
    """A plain dictionary, so that a checkpoint can hold it."""
    adjacency, count = _adjacency(graph), graph.num_nodes
    width = min(count, max(4, count // NODES_PER_COLUMN), LARGE_WIDTH if count > LARGE_GRAPH else WIDTH)
    edges = torch.from_numpy(np.stack(adjacency.nonzero())).long()
    return {
        "vectors": _spectral(adjacency, width),
        "ids": None if ids is None else list(ids),
        "witnesses": edges[:, :: edges.size(1) // WITNESSES + 1].clone(),
        "degree": float(_log_degrees(adjacency).mean()),
    }


def apply_positions(fitted: dict[str, Any], graph: Graph, ids: Sequence[str] | None) -> Tensor:
    """Positions and the log of the degree. Nodes are known by id, or without ids by their number."""
    adjacency, vectors = _adjacency(graph), fitted["vectors"]
    if ids is None or fitted["ids"] is None:
        rows = np.arange(graph.num_nodes)
        rows[len(vectors) :] = -1
    else:
        row_of = {id: row for row, id in enumerate(fitted["ids"])}
        rows = np.array([row_of.get(id, -1) for id in ids])
    if _is_same_graph(fitted["witnesses"].numpy(), len(vectors), rows, adjacency):
        positions = _spread(vectors[rows].float().numpy(), rows >= 0, adjacency)
    else:
        warnings.warn(
            "the model learnt from the positions of another graph's nodes, so these embeddings cannot be "
            "compared with that graph's; for a model that carries over, train with features='given'",
            stacklevel=4,
        )
        own = _spectral(adjacency, min(vectors.size(1), graph.num_nodes)).float()
        positions = F.pad(own, (0, vectors.size(1) - own.size(1)))
    degrees = DEGREE_WEIGHT * (_log_degrees(adjacency) - fitted["degree"])
    return torch.cat([positions.mul_(ROW_LENGTH), degrees[:, None]], dim=1).to(graph.x.device)


def _adjacency(graph: Graph) -> sp.csr_array:
    """Symmetric, and without negative entries."""
    edges = graph.edge_index.cpu().numpy()
    weights = (
        np.ones(edges.shape[1], np.float32)
        if graph.edge_weight is None
        else graph.edge_weight.abs().cpu().numpy()
    )
    if not np.isfinite(weights).all():
        raise ValueError("edge_weight holds NaN or infinity")
    matrix = sp.csr_array((weights, tuple(edges)), shape=(graph.num_nodes,) * 2)
    return matrix.maximum(matrix.T).tocsr()


def _log_degrees(adjacency: sp.csr_array) -> Tensor:
    return torch.from_numpy(np.diff(adjacency.indptr)).float().log1p()


def _spectral(adjacency: sp.csr_array, width: int) -> Tensor:
    """Unit rows of a basis of about the leading eigenvectors, in float16."""
    degrees = adjacency.sum(1)
    # Without the added degree, small components and dangling trees would take the leading eigenvectors.
    scale = sp.diags_array((degrees + (degrees.mean() / 3 or 1)) ** -0.5)
    lazy = (sp.eye_array(len(degrees)) + scale @ adjacency @ scale).astype(np.float32).tocoo()
    rows, columns, weights = map(torch.from_numpy, (lazy.row, lazy.col, lazy.data))
    matrix = SparseMatrix(Pattern(rows, columns, lazy.shape), weights[None]).presorted(transposed_too=False)
    x = torch.from_numpy(np.random.default_rng(0).standard_normal((len(degrees), width), np.float32))
    with true_float32(x.device):
        for _ in range(ROUNDS):
            for _ in range(STEPS):
                x = matrix.multiply(x[None])[0]
            values, directions = torch.linalg.eigh(product(x.T, x).double())
            x = product(x, (directions * values.clamp(1e-7 * values[-1]).rsqrt() @ directions.T).float())
    return F.normalize(x).half()


def _is_same_graph(
    witnesses: np.ndarray, fitted_nodes: int, rows: np.ndarray, adjacency: sp.csr_array
) -> bool:
    now = np.full(fitted_nodes, -1)
    now[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    ends = now[witnesses]
    ends = ends[:, (ends >= 0).all(0)]
    if not ends.size:
        return bool((rows >= 0).any())
    return bool((adjacency[ends[0], ends[1]] > 0).mean() >= SAME_GRAPH)


def _spread(positions: np.ndarray, known: np.ndarray, adjacency: sp.csr_array) -> Tensor:
    positions[~known] = 0
    for _ in range(REACH):
        waiting = np.flatnonzero(~known)
        sums = F.normalize(torch.from_numpy(adjacency[waiting] @ positions)).numpy()
        if not sums.any():
            break
        positions[waiting], known[waiting] = sums, sums.any(1)
    return torch.from_numpy(positions)
