"""Guided views of PyG's ``Data``, ``HeteroData`` and ``Batch``. PyG itself is never imported."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import torch
from torch import Generator, Tensor

from engage_ops.functional import guided_edge_mask, guided_features, guided_views, knn
from engage_ops.ops.seeds import as_seed, seed_or_draw
from engage_ops.pyg.edges import keep_edges
from engage_ops.pyg.hetero import edge_masks_by_type
from engage_ops.pyg.sparse import guided_sparse_features, is_sparse
from engage_ops.scores import Search, find_neighbors, sam

Graph = TypeVar("Graph", bound=Any)
Guide = Tensor | Mapping[str, Tensor]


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
        z: Guide | None = None,
        *,
        scores: Guide | None = None,
        seed: Tensor | int | None = None,
        generator: Generator | None = None,
    ) -> tuple[Graph, Graph]:
        """Takes node embeddings ``z``, or ``scores`` in [0, 1]. A ``Batch`` gets graph-level scores.

        For ``HeteroData``, either is a dict by node type. Returns two objects of ``data``'s type, with
        ``x`` masked, every edge-level attribute filtered with the edges, and everything else shared
        with ``data``.
        """
        if not hasattr(type(data), "is_edge_attr") and not hasattr(type(data), "edge_types"):
            raise TypeError(f"data must be a PyG Data, HeteroData or Batch, got {type(data).__name__}")
        name, guide = ("scores", scores) if z is None else ("z", z)
        if guide is None or (z is not None and scores is not None):
            raise TypeError(f"pass either z or scores=, got {'neither' if guide is None else 'both'}")
        views = copy.copy(data), copy.copy(data)
        if hasattr(type(data), "edge_types"):
            guides = _check_heterogeneous(data, name, guide)
            device = next(iter(guides.values())).device
            self._mask_heterogeneous(data, views, guides, z is not None, _seed(seed, generator, device))
        else:
            guide = _check_homogeneous(data, name, guide)
            self._mask_homogeneous(data, views, guide, z is not None, _seed(seed, generator, guide.device))
        return views

    def _mask_homogeneous(
        self, data: Any, views: tuple[Any, Any], guide: Tensor, is_z: bool, seed: Tensor
    ) -> None:
        x, edge_index, ptr = data.x, data.edge_index, data._store._mapping.get("ptr")
        graphs = ptr if self.per_graph else None
        if is_z and x is not None and not is_sparse(x) and x.dim() == 2:
            mask1, mask2, views[0].x, views[1].x, _ = guided_views(
                guide,
                find_neighbors(guide, self.k, ptr, self.search),
                x,
                edge_index,
                self.lambda_e,
                self.lambda_f,
                ptr=ptr,
                per_graph=graphs is not None,
                undirected=self.undirected,
                seed=seed,
            )
        else:
            scores = sam(guide, self.k, ptr=ptr, search=self.search) if is_z else guide
            mask1, mask2 = guided_edge_mask(
                scores, edge_index, self.lambda_e, ptr=graphs, undirected=self.undirected, seed=seed
            )
            if x is not None:
                views[0].x, views[1].x = self._mask_features(scores, x, graphs, seed)
        keep_edges(data, views, (mask1, mask2))

    def _mask_heterogeneous(
        self, data: Any, views: tuple[Any, Any], guides: dict[str, Tensor], is_z: bool, seed: Tensor
    ) -> None:
        stores, scores = dict(data.node_items()), {}
        ptrs = {node_type: stores.get(node_type, {}).get("ptr") for node_type in guides}
        per_graph = self.per_graph and all(ptr is not None for ptr in ptrs.values())
        for position, (node_type, guide) in enumerate(guides.items()):
            ptr = ptrs[node_type]
            scores[node_type] = sam(guide, self.k, ptr=ptr, search=self.search) if is_z else guide
            if "x" in stores.get(node_type, ()):
                own_seed = seed ^ position << 40  # or row i would get the same draws in every type
                views[0][node_type].x, views[1][node_type].x = self._mask_features(
                    scores[node_type], stores[node_type].x, ptr if per_graph else None, own_seed
                )
        masks = edge_masks_by_type(data, scores, self.lambda_e, per_graph, self.undirected, seed)
        for edge_type, pair in masks.items():
            keep_edges(data, views, pair, edge_type)

    def _mask_features(self, scores: Tensor, x: Any, graphs: Tensor | None, seed: Tensor) -> tuple[Any, Any]:
        if is_sparse(x):
            return guided_sparse_features(scores, x, self.lambda_f, graphs, seed)
        if x.dim() == 2:
            return guided_features(scores, x, self.lambda_f, ptr=graphs, seed=seed)
        # One number per node, or several dimensions of them, are masked like a row of features.
        x1, x2 = self._mask_features(scores, x.unsqueeze(-1).flatten(1), graphs, seed)
        return x1.view(x.shape), x2.view(x.shape)


def _seed(seed: Tensor | int | None, generator: Generator | None, device: torch.device) -> Tensor:
    return seed_or_draw(as_seed(seed, device), generator, device)


def _check_guide(name: str, guide: Any, nodes: Any) -> Tensor:
    if not isinstance(guide, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(guide).__name__}")
    # Without these PyG guesses the count from the edges, and misses isolated nodes.
    if not {"x", "num_nodes", "batch"}.isdisjoint(nodes) and guide.shape[:1] != (nodes.num_nodes,):
        raise ValueError(f"{name} must have one row per node, {nodes.num_nodes}, got {list(guide.shape)}")
    return guide


def _check_homogeneous(data: Any, name: str, guide: Guide) -> Tensor:
    if data.edge_index is None:
        raise ValueError("data must have an edge_index, got none (a sparse adj_t alone is not read)")
    return _check_guide(name, guide, data._store)


def _check_heterogeneous(data: Any, name: str, guide: Guide) -> dict[str, Tensor]:
    """Returns the guides of the node types that have features or edges, in the order of ``data``."""
    if not isinstance(guide, Mapping):
        raise TypeError(f"for HeteroData, {name} must be a dict by node type, got {type(guide).__name__}")
    stores = dict(data.node_items())
    needed = [node_type for node_type, store in stores.items() if "x" in store]
    for edge_type, store in data.edge_items():
        if "edge_index" in store:
            needed += [edge_type[0], edge_type[-1]]
        elif "adj_t" in store or "adj" in store:
            raise ValueError(
                f"{edge_type} must have an edge_index, got none (a sparse adj_t alone is not read)"
            )
    if not needed:
        raise ValueError("data must have an x or an edge_index, got neither")
    if missing := sorted(set(needed) - set(guide)):
        raise ValueError(f"{name} must have an entry for each node type, got none for {missing}")
    return {
        key: _check_guide(f"{name}[{key!r}]", guide[key], stores.get(key, ()))
        for key in dict.fromkeys(needed)
    }
