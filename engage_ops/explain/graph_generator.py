"""XGNN's policy, which grows many graphs side by side, an edge at a time."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch_geometric.nn import DenseGraphConv

WIDTH, LAYERS = 32, 3
ABSENT = -1  # the type of a place that holds no node yet


class Episodes(NamedTuple):
    """The graphs after each step. All have the shape [steps + 1, episodes, ...]."""

    types: Tensor  # [..., max_nodes]
    adjacency: Tensor  # [..., max_nodes, max_nodes]
    log_probability: Tensor  # of the choice that led there
    entropy: Tensor


class GraphGenerator(nn.Module):
    """Picks a node of the graph, then the other end of a new edge: another node, or a new one of any type.

    It can pick only what keeps the graph simple, within `max_nodes`, and each node within its `valence`.
    """

    def __init__(self, valence: Tensor, max_nodes: int) -> None:
        super().__init__()
        self.valence, self.max_nodes = nn.Buffer(valence), max_nodes
        self.first = nn.Parameter(torch.zeros(len(valence)))
        self.of_type, self.of_degree = nn.Embedding(len(valence), WIDTH), nn.Embedding(max_nodes, WIDTH)
        self.convs = nn.ModuleList(DenseGraphConv(WIDTH, WIDTH, aggr="mean") for _ in range(LAYERS))
        self.start, self.end = (
            nn.Sequential(nn.Linear(inputs * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
            for inputs in (1, 2)
        )

    def forward(self, episodes: int, steps: int, first_type: int | None) -> Episodes:
        kinds, rows = torch.arange(len(self.valence)), torch.arange(episodes)
        allowed = kinds >= 0 if first_type is None else kinds == first_type
        types = torch.full((episodes, self.max_nodes), ABSENT)
        types[:, 0], *first_choice = _choose(self.first.expand(episodes, -1), allowed.expand(episodes, -1))
        adjacency = torch.zeros(episodes, self.max_nodes, self.max_nodes, dtype=torch.bool)
        states = [(types, adjacency, *first_choice)]
        for _ in range(steps):
            edges = self._possible_edges(types, adjacency)
            z = self._embed(types, adjacency)
            start, *start_choice = _choose(self.start(z[:, : self.max_nodes])[..., 0], edges.any(dim=2))
            pairs = torch.cat([z, z[rows, start, None].expand_as(z)], dim=2)
            end, *end_choice = _choose(self.end(pairs)[..., 0], edges[rows, start])

            grows = edges[rows, start, end]  # a graph with no room left stays as it is
            is_new = grows & (end >= self.max_nodes)
            place = torch.where(is_new, (types != ABSENT).sum(dim=1), end)
            types, adjacency = types.clone(), adjacency.clone()
            types[is_new, place[is_new]] = end[is_new] - self.max_nodes
            adjacency[grows, start[grows], place[grows]] = adjacency[grows, place[grows], start[grows]] = True
            states.append((types, adjacency, *map(torch.add, start_choice, end_choice)))
        return Episodes(*map(torch.stack, zip(*states, strict=True)))

    def _possible_edges(self, types: Tensor, adjacency: Tensor) -> Tensor:
        """[episodes, nodes, nodes + types]"""
        free = (types != ABSENT) & (adjacency.sum(dim=2) < self.valence[types])
        to_old = free[:, None] & ~adjacency & ~torch.eye(self.max_nodes, dtype=torch.bool)
        to_new = (types[:, -1:, None] == ABSENT).expand(-1, self.max_nodes, len(self.valence))
        return free[:, :, None] & torch.cat([to_old, to_new], dim=2)

    def _embed(self, types: Tensor, adjacency: Tensor) -> Tensor:
        """The graph's nodes, then an isolated candidate of each type."""
        kinds = len(self.valence)
        types = torch.cat([types.clamp(min=0), torch.arange(kinds).expand(len(types), -1)], dim=1)
        adjacency = nn.functional.pad(adjacency, (0, kinds, 0, kinds))
        z = self.of_type(types) + self.of_degree(adjacency.sum(dim=2))
        for conv in self.convs:
            z = z + conv(z, adjacency.to(z.dtype)).relu()
        return nn.functional.layer_norm(z, [WIDTH])


def _choose(logits: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A draw from each row, its log-probability and the entropy. Both are 0 where nothing is allowed."""
    choices = Categorical(logits=logits.masked_fill(~allowed, -1e9), validate_args=False)
    drawn, real = choices.sample(), allowed.any(dim=1)
    return drawn, choices.log_prob(drawn) * real, choices.entropy() * real
