"""Neighbour sampling in fixed shapes, on the graph's own device, so that a replayed step can include it."""

from typing import NamedTuple

import torch
from torch import Tensor

from .graph import Graph

# A padded edge is a loop at a padded node. This many at one node do not yet make it a hub.
LOOPS_PER_SPARE_NODE = 32


class Sample(NamedTuple):
    """A subgraph with its seeds first and its padding last."""

    nodes: Tensor  # in the whole graph; padding repeats the first
    edge_index: Tensor  # among those
    edges: Tensor  # in the whole graph
    counts: Tensor  # [2]: the nodes and edges that are not padding

    def trimmed(self) -> "Sample":
        """Without the padding. It waits for the device."""
        nodes, edges = self.counts.tolist()
        return Sample(self.nodes[:nodes], self.edge_index[:, :edges], self.edges[:edges], self.counts)


class FanoutSampler:
    """At hop `h`, each newly reached node keeps up to `fanout[h]` of its incoming edges."""

    def __init__(self, graph: Graph, fanout: tuple[int, ...]) -> None:
        self.offsets, self.sources, self.order = graph.adjacency.compressed
        self.beyond = graph.num_nodes  # stands for no node
        most = int(self.offsets.diff().max())
        self.fanout = [min(limit, most) for limit in fanout]

    def sample(self, seeds: Tensor) -> Sample:
        """The neighbourhoods of distinct `seeds`."""
        nodes, count = seeds, seeds.new_full((), len(seeds))
        first, width, hops = torch.zeros_like(count), len(seeds), []
        for limit in self.fanout:
            targets = torch.arange(width, device=seeds.device) + first
            frontier = nodes.index_select(0, targets.clamp(max=len(nodes) - 1))
            entries, taken = self._incoming(frontier, targets < count, limit)
            reached = self.sources.index_select(0, entries).where(taken, self.beyond)
            first, width = count, min(width * limit, self.beyond)
            nodes, count, sources = self._number(nodes, count, reached)
            hops.append((sources, targets[:, None].expand(-1, limit).flatten(), entries, taken))
        return self._assemble(nodes, count, *map(torch.cat, zip(*hops, strict=True)))

    def _incoming(self, nodes: Tensor, present: Tensor, limit: int) -> tuple[Tensor, Tensor]:
        """`limit` entries for each node, and which of them are taken."""
        # Systematic sampling: evenly spaced edges from a random start. Each edge is equally likely, none
        # comes twice, and a hub costs no more than any other node.
        nodes = nodes * present
        starts = self.offsets.index_select(0, nodes)[:, None]
        degrees = (self.offsets.index_select(0, nodes + 1)[:, None] - starts) * present[:, None]
        counts, slots = degrees.clamp(max=limit), torch.arange(limit, device=nodes.device)
        shifts = torch.randint(2**62, degrees.shape, device=nodes.device) % degrees.clamp(min=1)
        picks = (shifts + slots * degrees) // counts.clamp(min=1)
        taken = slots < counts
        return ((starts + picks) * taken).flatten(), taken.flatten()

    def _number(self, nodes: Tensor, count: Tensor, reached: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Appends the new ones among `reached`. Returns the nodes, their count, and each reached's number."""
        keys, places = torch.cat([nodes.int(), reached]).sort(stable=True)
        # The sort is stable, so a node that is listed already leads its run of equal keys.
        leads = keys != torch.cat([keys.new_full((1,), -1), keys[:-1]])
        is_new = leads & (places >= len(nodes)) & (keys < self.beyond)
        ranks = is_new.cumsum(0)
        numbers = torch.where(is_new, ranks + (count - 1), places)
        runs = leads.cumsum(0) - 1
        of_runs = _placed(numbers, runs, leads, places.new_zeros(len(keys)))
        of_places = torch.empty_like(places).scatter_(0, places, of_runs.index_select(0, runs))
        spare = nodes.new_full((min(len(keys), self.beyond) - len(nodes),), self.beyond)
        listed = _placed(keys.long(), numbers, is_new, torch.cat([nodes, spare]))
        return listed, count + ranks[-1], of_places[len(nodes) :]

    def _assemble(
        self, nodes: Tensor, count: Tensor, sources: Tensor, targets: Tensor, entries: Tensor, taken: Tensor
    ) -> Sample:
        slots, places = torch.arange(len(taken), device=nodes.device), taken.cumsum(0) - 1
        loops = slots // LOOPS_PER_SPARE_NODE + count
        edge_index = torch.stack([_placed(ends, places, taken, loops) for ends in (sources, targets)])
        edges = self.order.index_select(0, _placed(entries, places, taken, torch.zeros_like(entries)))
        spare = nodes[:1].expand(len(taken) // LOOPS_PER_SPARE_NODE + 1)
        nodes = torch.cat([nodes.where(nodes < self.beyond, nodes[0]), spare])
        return Sample(nodes, edge_index, edges, torch.stack([count, taken.sum()]))


def _placed(values: Tensor, places: Tensor, marked: Tensor, background: Tensor) -> Tensor:
    """`background` with the marked values at their distinct places. The others land on an extra one."""
    room = torch.cat([background, background.new_zeros(1)])
    return room.scatter_(0, places.where(marked, len(background)), values)[:-1]
