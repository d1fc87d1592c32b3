"""The edges of a ``HeteroData`` as those of one graph, so that an edge and its reverse share their fate."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from engage_ops.functional import guided_edge_mask


def edge_masks_by_type(
    data: Any, scores: dict[str, Tensor], lambda_e: float, per_graph: bool, undirected: bool, seed: Tensor
) -> dict[Any, tuple[Tensor, Tensor]]:
    stores = {edge_type: store for edge_type, store in data.edge_items() if "edge_index" in store}
    if not stores:
        return {}
    joined, ptr = torch.cat([values.float() for values in scores.values()]), None
    numbers = torch.arange(len(joined), device=joined.device)
    if per_graph:  # the nodes of each graph must be numbered together
        graphs = torch.cat([data[node_type]["batch"] for node_type in scores])
        order = graphs.argsort(stable=True)
        joined, numbers = joined[order], torch.empty_like(numbers).scatter_(0, order, numbers)
        ptr = F.pad(graphs.bincount().cumsum(0), (1, 0))
    numbering = dict(zip(scores, numbers.split([len(values) for values in scores.values()]), strict=True))
    edges = [_renumbered(edge_type, store["edge_index"], numbering) for edge_type, store in stores.items()]
    masks = guided_edge_mask(
        joined, torch.cat(edges, dim=1), lambda_e, ptr=ptr, undirected=undirected, seed=seed
    )
    firsts, seconds = (mask.split([part.size(1) for part in edges]) for mask in masks)
    return dict(zip(stores, zip(firsts, seconds, strict=True), strict=True))


def _renumbered(edge_type: Any, edge_index: Tensor, numbering: dict[str, Tensor]) -> Tensor:
    sources, targets = numbering[edge_type[0]], numbering[edge_type[-1]]
    try:
        return torch.stack([sources.index_select(0, edge_index[0]), targets.index_select(0, edge_index[1])])
    except IndexError:
        raise ValueError(
            f"the edge_index of {edge_type} must hold sources below {len(sources)}"
            f" and targets below {len(targets)}"
        ) from None
