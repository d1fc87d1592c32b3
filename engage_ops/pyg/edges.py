"""Drops edges from copies of a PyG object, and keeps everything that describes them consistent."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from engage_ops.functional import select_edges
from engage_ops.pyg.attributes import OF_SUBGRAPHS, edge_dimension, edge_level_keys, listed_by_graph
from engage_ops.pyg.sparse import is_sparse, without_edges

SUMMARIES = {"adj", "adj_t", "num_sampled_edges", "num_edges", "sub_edge_index"}


def keep_edges(
    data: Any, views: tuple[Any, Any], masks: tuple[Tensor, Tensor], edge_type: Any = None
) -> None:
    """Leaves in each shallow copy of ``data`` the edges of this type that are under its mask."""
    if edge_type is None:
        store, targets = data._store, [view._store for view in views]
        slices = vars(store).get("_slice_dict", {})  # only a Batch has them
    else:
        store, targets = data[edge_type], [view[edge_type] for view in views]
        slices = vars(data._global_store).get("_slice_dict", {}).get(edge_type, {})
    values = store._mapping  # a store's own look-ups take longer than a small graph's kernels
    edge_index, listed = values["edge_index"], listed_by_graph(values, slices)
    keys = [key for key in edge_level_keys(data, store, slices) if key not in listed]
    dimensions = {key: edge_dimension(data, store, key) for key in keys}
    offsets, order = _grouping(data, edge_index, edge_type) if "edge_index" in slices else (None, None)
    selected = _select(edge_index, masks, order, bool(keys))
    for view, target, mask, (edges, kept) in zip(views, targets, masks, selected, strict=True):
        target["edge_index"] = edges
        for key, dimension in dimensions.items():
            target[key] = _take(values[key], kept, dimension)
        for key in listed:
            parts = zip(values[key], mask.split(slices["edge_index"].diff().tolist()), strict=True)
            target[key] = [_take(items, part.nonzero()[:, 0], 0) for items, part in parts]
        cuts = {} if SUMMARIES.isdisjoint(values) else _update_summaries(values, target, mask, slices)
        if offsets is None:
            continue
        starts = torch.searchsorted(edges[0], offsets)
        on_host = starts.cpu()
        for key in ("edge_index", *keys):
            if key in slices:
                cuts[key] = on_host
            if f"{key}_ptr" in values:  # made by follow_batch
                target[f"{key}_ptr"] = starts
        view._slice_dict = (
            slices | cuts if edge_type is None else view._slice_dict | {edge_type: slices | cuts}
        )
        if "sub_edge_index" in slices:
            view._inc_dict = view._inc_dict | {"e_id": on_host[:-1]}


def _grouping(data: Any, edge_index: Tensor, edge_type: Any) -> tuple[Tensor, Tensor | None]:
    """Each graph's first source node, and an order that groups the edges by graph if they are not so."""
    nodes, sources = (data._store if edge_type is None else data[edge_type[0]])._mapping, edge_index[0]
    if "ptr" in nodes:
        offsets, graphs = nodes["ptr"], nodes["batch"].index_select(0, sources)
    else:  # PyG had to guess the node counts
        shifts = (data._inc_dict if edge_type is None else data._inc_dict[edge_type])["edge_index"]
        offsets = F.pad(shifts.view(len(shifts), -1)[:, 0], (0, 1), value=2**31 - 1).to(sources.device)
        graphs = torch.bucketize(sources.contiguous(), offsets, right=True)
    is_grouped = len(graphs) < 2 or graphs.diff().min().item() >= 0
    return offsets.to(sources.dtype), None if is_grouped else graphs.argsort(stable=True)


def _select(
    edge_index: Tensor, masks: tuple[Tensor, Tensor], order: Tensor | None, with_columns: bool
) -> list[tuple[Tensor, Any]]:
    """For each view its edges and, if wanted, the columns that they came from."""
    if order is not None:
        return [(edge_index[:, kept], kept) for kept in (order[mask[order]] for mask in masks)]
    edges = select_edges(edge_index, *masks)
    if not with_columns:
        return [(kept, None) for kept in edges]
    columns = torch.arange(edge_index.size(1), device=edge_index.device).expand(2, -1)
    return [(kept, origin[0]) for kept, origin in zip(edges, select_edges(columns, *masks), strict=True)]


def _take(value: Any, kept: Tensor, dimension: int) -> Any:
    if isinstance(value, Tensor):
        if value.layout == torch.strided:
            return value.index_select(dimension, kept.to(value.device))
        return (
            value.to_sparse_coo()
            .index_select(dimension, kept.to(value.device))
            .to_sparse(layout=value.layout)
        )
    if isinstance(value, list | tuple):
        return [value[position] for position in kept.tolist()]
    return value[kept] if hasattr(value, "feat_dict") else value.take(kept.cpu().numpy(), axis=dimension)


def _kept_before(mask: Tensor, positions: Tensor) -> Tensor:
    counts = F.pad(mask.cumsum(0), (1, 0))
    return counts[positions.to(mask.device).clamp(max=len(mask))].to(positions.device)


def _update_summaries(
    values: dict[str, Any], target: Any, mask: Tensor, slices: dict[str, Any]
) -> dict[str, Tensor]:
    """What counts, repeats or points to the edges. Returns where a ``Batch`` now cuts such attributes."""
    for key in ("adj", "adj_t"):
        if isinstance(values.get(key), Tensor) or is_sparse(values.get(key)):
            target[key] = without_edges(key, values[key], values["edge_index"], mask)
    for key in ("num_sampled_edges", "num_edges"):
        if key in values:
            counts = torch.as_tensor(values[key])
            ends = F.pad(counts.flatten().long().cumsum(0), (1, 0))
            counts = _kept_before(mask, ends).diff().view(counts.shape).to(counts.dtype)
            target[key] = counts if isinstance(values[key], Tensor) else counts.tolist()
    if not all(key in values for key in OF_SUBGRAPHS):
        return {}
    stays = mask[values["e_id"]]
    for key in OF_SUBGRAPHS:
        target[key] = values[key][..., stays]
    target["e_id"] = _kept_before(mask, target["e_id"])
    return {key: _kept_before(stays, slices[key]) for key in OF_SUBGRAPHS if key in slices}
