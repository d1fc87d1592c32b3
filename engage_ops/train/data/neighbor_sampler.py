"""Neighbour sampling for PyG's `NodeLoader`. `NeighborLoader` would need pyg-lib, which PyPI lacks."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, NodeSamplerInput, SamplerOutput
from torch_geometric.utils import cumsum

from .graph import Graph


class FanoutSampler(BaseSampler):
    """At hop `h`, each newly reached node keeps up to `fanout[h]` of its incoming edges."""

    def __init__(self, graph: Graph, fanout: tuple[int, ...]) -> None:
        self.data = Data(graph.x, graph.edge_index, **graph.attributes())
        self.sources, self.targets = graph.edge_index.cpu()
        self.fanout = fanout
        self.by_target = self.targets.argsort(stable=True)
        self.ptr = cumsum(self.targets.bincount(minlength=graph.num_nodes))

    def loader(self, seeds: list[Tensor]) -> NodeLoader:
        """A subgraph around each set of seed nodes."""
        return NodeLoader(self.data, self, batch_sampler=seeds)

    def sample_from_nodes(self, index: NodeSamplerInput, **kwargs: Any) -> SamplerOutput:
        nodes = frontier = index.node
        hops = []
        for limit in self.fanout:
            hops.append(self._incoming_edges(frontier, limit))
            reached = self.sources[hops[-1]].unique()
            frontier = reached[~torch.isin(reached, nodes, assume_unique=True)]
            nodes = torch.cat([nodes, frontier])
        edges = torch.cat(hops)
        sorted_nodes, positions = nodes.sort()
        row, col = (
            positions[torch.searchsorted(sorted_nodes, e[edges])] for e in (self.sources, self.targets)
        )
        return SamplerOutput(nodes, row, col, edges, metadata=(index.input_id, None))

    def sample_from_edges(self, *args: Any, **kwargs: Any) -> SamplerOutput:
        raise TypeError("FanoutSampler starts from nodes, not from edges")

    def _incoming_edges(self, nodes: Tensor, limit: int) -> Tensor:
        # Systematic sampling: evenly spaced edges from a random start. Each edge is equally likely, none
        # comes twice, and a hub costs no more than any other node.
        starts = self.ptr[nodes, None]
        degrees = self.ptr[nodes + 1, None] - starts
        counts, slots = degrees.clamp(max=limit), torch.arange(limit)
        shifts = torch.randint(2**62, degrees.shape)
        picks = (shifts + slots * degrees // counts.clamp(min=1)) % degrees.clamp(min=1)
        return self.by_target[(starts + picks)[slots < counts]]
