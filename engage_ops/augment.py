"""Guided views of PyG's ``Data`` and ``Batch``. PyG itself is never imported."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import torch
from torch import Generator, Tensor

from engage_ops.functional import guided_edge_mask, guided_features, guided_views, knn, select_edges
from engage_ops.ops.seeds import as_seed, seed_or_draw
from engage_ops.scores import Search, find_neighbors, sam

Graph = TypeVar("Graph", bound=Any)


@dataclass(frozen=True)
class GuidedAugment:
    """Makes two guided views of a graph or of a batch of graphs::

        view1, view2 = GuidedAugment(lambda_e=1.0)(data, z)

    Args:
        lambda_e: Edges more important than ``mean + lambda_e * std`` stay in both views.
        lambda_f: The same for the features of a node.
        k: How many neighbours in embedding space smooth the scores.
        per_graph: Whether each graph of a batch gets its own thresholds.
        undirected: Whether both directions of an edge share one draw.
        search: How to find the neighbours, such as :class:`IVFSearch`. The default is exact.
    """

    lambda_e: float = 0.0
    lambda_f: float = 0.0
    k: int = 4
    _: KW_ONLY
    per_graph: bool = False
    undirected: bool = True
    search: Search = knn

    def __call__(
        self,
        data: Graph,
        z: Tensor | None = None,
        *,
        scores: Tensor | None = None,
        seed: Tensor | int | None = None,
        generator: Generator | None = None,
    ) -> tuple[Graph, Graph]:
        """Takes node embeddings ``z``, or ``scores`` in [0, 1]. A ``Batch`` gets graph-level scores.

        Returns two objects of ``data``'s type, with ``x`` masked, every edge-level attribute
        filtered with the edges, and everything else shared with ``data``.
        """
        guide = _check_inputs(data, z, scores)
        x, edge_index, ptr = data.x, data.edge_index, getattr(data, "ptr", None)
        per_graph = self.per_graph and ptr is not None
        seed = seed_or_draw(as_seed(seed, guide.device), generator, guide.device)
        # One number per node, or several dimensions of them, are masked like a row of features.
        rows = x if x is None or x.dim() == 2 else x.unsqueeze(-1).flatten(1)

        if z is not None and rows is not None:
            mask1, mask2, x1, x2, _ = guided_views(
                z,
                find_neighbors(z, self.k, ptr, self.search),
                rows,
                edge_index,
                self.lambda_e,
                self.lambda_f,
                ptr=ptr,
                per_graph=per_graph,
                undirected=self.undirected,
                seed=seed,
            )
        else:
            scores = guide if z is None else sam(z, self.k, ptr=ptr, search=self.search)
            graphs = ptr if per_graph else None
            mask1, mask2 = guided_edge_mask(
                scores, edge_index, self.lambda_e, ptr=graphs, undirected=self.undirected, seed=seed
            )
            if rows is not None:
                x1, x2 = guided_features(scores, rows, self.lambda_f, ptr=graphs, seed=seed)

        view1, view2 = keep_edges(data, mask1, mask2)
        if x is not None:
            view1.x, view2.x = (x1, x2) if rows is x else (x1.view(x.shape), x2.view(x.shape))
        return view1, view2


def _check_inputs(data: Any, z: Tensor | None, scores: Tensor | None) -> Tensor:
    """Returns whichever of ``z`` and ``scores`` was given."""
    if hasattr(type(data), "edge_types") or not hasattr(data, "edge_attrs"):
        raise TypeError(f"data must be a homogeneous PyG Data or Batch, got {type(data).__name__}")
    if data.edge_index is None:
        raise ValueError("data must have an edge_index, got none (a sparse adj_t is not read)")
    name, guide = ("scores", scores) if z is None else ("z", z)
    if guide is None or (z is not None and scores is not None):
        raise TypeError(f"pass either z or scores=, got {'neither' if guide is None else 'both'}")
    # Without these PyG guesses the count from the edges, and misses isolated nodes.
    if any(key in data for key in ("x", "num_nodes", "batch")) and guide.shape[:1] != (data.num_nodes,):
        raise ValueError(f"{name} must have one row per node, {data.num_nodes}, got {list(guide.shape)}")
    return guide


def keep_edges(data: Graph, mask1: Tensor, mask2: Tensor) -> tuple[Graph, Graph]:
    """Two shallow copies of ``data``, each with the edges under its mask and their attributes."""
    views = copy.copy(data), copy.copy(data)
    views[0].edge_index, views[1].edge_index = select_edges(data.edge_index, mask1, mask2)
    keys = _edge_level_keys(data)
    if keys:
        columns = torch.arange(mask1.numel(), device=mask1.device).expand(2, -1)
        for view, (kept, _) in zip(views, select_edges(columns, mask1, mask2), strict=True):
            for key in keys:
                view[key] = _take(data[key], kept, data.__cat_dim__(key, data[key]))
    if hasattr(data, "_slice_dict"):  # what lets a Batch come apart again
        for view in views:
            sources = view.edge_index[0]
            starts = torch.searchsorted(sources, data.ptr.to(sources.dtype)).cpu()
            view._slice_dict = data._slice_dict | dict.fromkeys(["edge_index", *keys], starts)
    return views


def _edge_level_keys(data: Any) -> list[str]:
    """PyG goes by length, which a label or an offset can share with the edges by chance."""
    slices = getattr(data, "_slice_dict", {})

    def follows_edges(key: str) -> bool:
        if key in ("edge_index", "x", "ptr", "batch") or not data.is_edge_attr(key):
            return False
        if "edge_label" in key and f"{key.removesuffix('_index')}_index" in data:
            return False  # labels for link prediction, which have edges of their own
        if key in slices and not slices[key].equal(slices["edge_index"]):
            return False
        return "edge" in key or data.num_edges != getattr(data, "num_graphs", 1)

    return [key for key in data.keys() if follows_edges(key)]  # noqa: SIM118  (Data is no dict)


def _take(value: Any, kept: Tensor, dim: int) -> Any:
    if isinstance(value, Tensor):
        return value.index_select(dim, kept.to(value.device))
    if isinstance(value, list | tuple):
        return [value[position] for position in kept.tolist()]
    return value.take(kept.cpu().numpy(), axis=dim)
