"""Personalised-PageRank diffusion, through PyG's GDC."""

from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import GDC
from torch_geometric.utils import unbatch_edge_index

from .graph import Graph

TELEPORT, NEIGHBORS = 0.2, 16
# GDC inverts a dense matrix: at this size 1.6 GB, several times over.
MAX_NODES = 20_000


def diffuse(graph: Graph) -> Graph:
    """Links each node to those of its own graph that diffuse most to it, weighted by how much.

    An edge that the graph already had keeps its attributes, and a new one gets zeros.
    """
    sizes = graph.sizes.tolist()
    if max(sizes) > MAX_NODES:
        raise ValueError(
            f"diffusion takes graphs of up to {MAX_NODES:,} nodes, got {max(sizes):,}; "
            "train on subgraphs with fanout"
        )
    parts = unbatch_edge_index(graph.edge_index, graph.batch, len(sizes))
    given = graph.x.new_ones(graph.edge_index.size(1)) if graph.edge_weight is None else graph.edge_weight
    edges, weights, first = [], [], 0
    for size, part, weight in zip(sizes, parts, given.split([part.size(1) for part in parts]), strict=True):
        if size == 1:  # GDC squeezes its matrix away
            edges.append(part.new_full((2, 1), first))
            weights.append(given.new_ones(1))
        elif size:
            transform = GDC(
                diffusion_kwargs={"method": "ppr", "alpha": TELEPORT},
                sparsification_kwargs={"method": "topk", "k": min(NEIGHBORS, size), "dim": 0},
            )
            data = transform(Data(edge_index=part, edge_attr=weight, num_nodes=size))
            reached = data.edge_attr > 0  # the top k of a small component has zeros
            edges.append(data.edge_index[:, reached] + first)
            weights.append(data.edge_attr[reached])
        first += size
    edge_index = torch.cat(edges, dim=1)
    attr, kinds = (_carried(values, graph, edge_index) for values in (graph.edge_attr, graph.edge_type))
    return replace(
        graph, edge_index=edge_index, edge_weight=torch.cat(weights).float(), edge_attr=attr, edge_type=kinds
    )


def _carried(values: Tensor | None, graph: Graph, edge_index: Tensor) -> Tensor | None:
    if values is None:
        return None
    carried = values.new_zeros(edge_index.size(1), *values.shape[1:])
    old, new = (sources * graph.num_nodes + targets for sources, targets in (graph.edge_index, edge_index))
    old, order = old.sort(stable=True)
    existed = torch.isin(new, old)
    carried[existed] = values[order[torch.searchsorted(old, new[existed])]]
    return carried
