"""Which nodes a sampled view keeps. All are as likely, unless scores favour some."""

import torch
from torch import Tensor

from engage_ops.graphs import top_share

from ..data.graph import Graph

# Added to scores, so that a node scoring 0 still has a chance.
LEAST_WEIGHT = 0.05


def _waiting_times(graph: Graph, scores: Tensor | None) -> Tensor:
    """Taking nodes in the order of these is weighted sampling without replacement."""
    times = graph.x.new_empty(graph.num_nodes, dtype=torch.float64).exponential_()
    return times if scores is None else times / (scores + LEAST_WEIGHT)


def scattered_nodes(graph: Graph, scores: Tensor | None, share: float) -> Tensor:
    return top_share(-_waiting_times(graph, scores), graph.batch, share, at_least=1)


def connected_nodes(graph: Graph, scores: Tensor | None, share: float) -> Tensor:
    """In each graph at once, the first nodes to be reached by something that spreads from a drawn root."""
    delays, (sources, targets) = _waiting_times(graph, scores), graph.edge_index
    arrivals = torch.full_like(delays, torch.inf).masked_fill_(scattered_nodes(graph, scores, 0), 0)
    while True:
        sooner = arrivals.scatter_reduce(0, targets, arrivals[sources] + delays[targets], "amin")
        if sooner.equal(arrivals):
            return top_share(-arrivals, graph.batch, share, at_least=1) & arrivals.isfinite()
        arrivals = sooner
