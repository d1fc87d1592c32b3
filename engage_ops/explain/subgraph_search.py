"""SubgraphX's Monte Carlo tree search. A set of nodes is an integer with a bit for each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor


def members(nodes: int) -> Iterator[int]:
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


class Adjacency:
    """An undirected graph on such sets. With networkx the search would cost as much as the model."""

    def __init__(self, edge_index: Tensor, nodes: int) -> None:
        self.neighbors = [0] * nodes
        for source, target in edge_index.T.tolist():
            if source != target:
                self.neighbors[source] |= 1 << target
                self.neighbors[target] |= 1 << source

    def around(self, nodes: int, hops: int, within: int = -1) -> int:
        """`nodes`, and those at most `hops` steps away on paths that stay `within`."""
        newest = nodes
        while newest and hops:
            found = 0
            for node in members(newest):
                found |= self.neighbors[node]
            newest, hops = found & within & ~nodes, hops - 1
            nodes |= newest
        return nodes

    def pieces(self, nodes: int) -> list[int]:
        """The connected components."""
        pieces = []
        while nodes:
            pieces.append(self.around(nodes & -nodes, len(self.neighbors), nodes))
            nodes ^= pieces[-1]
        return pieces


@dataclass(eq=False)
class _State:
    nodes: int
    value: float
    parent: "_State | None"
    children: "list[_State] | None" = None  # not yet expanded
    visits: int = 0
    reward: float = 0.0


@dataclass
class Search:
    """Prunes a node at a time, towards the connected subgraph of most value. `centre` is never pruned."""

    graph: Adjacency
    values: Callable[[list[int]], list[float]]
    centre: int  # a set of one node, or of none
    max_nodes: int
    branches: int
    exploration: float

    def best_path(self, start: int, rollouts: int) -> list[int]:
        """The best subgraph that is small enough, then those on the way to it, back to `start`."""
        root = _State(start, -math.inf, None)
        states = {start: root}
        for _ in range(rollouts):
            path = [root]
            while options := self._children(path[-1], states):
                path.append(self._most_promising(options))
            for visited in path:
                visited.visits += 1
                visited.reward += path[-1].value
        small = (state for state in states.values() if state.nodes.bit_count() <= self.max_nodes)
        ancestry = [max(small, key=lambda state: state.value)]
        while (parent := ancestry[-1].parent) is not None:
            ancestry.append(parent)
        return [state.nodes for state in ancestry]

    def _children(self, state: _State, states: dict[int, _State]) -> list[_State]:
        if state.children is None:
            options = self._prunings(state.nodes, may_be_in_pieces=state.parent is None)
            if new := [nodes for nodes in options if nodes not in states]:
                states.update({n: _State(n, v, state) for n, v in zip(new, self.values(new), strict=True)})
            state.children = [states[nodes] for nodes in options]
        return state.children

    def _prunings(self, nodes: int, may_be_in_pieces: bool) -> list[int]:
        """The connected subgraphs one step below `nodes`; none if it is small enough already."""
        if may_be_in_pieces and len(pieces := self.graph.pieces(nodes)) > 1:
            return [piece for piece in pieces if piece & self.centre == self.centre]
        if nodes.bit_count() <= self.max_nodes:
            return []
        degrees = {
            node: (self.graph.neighbors[node] & nodes).bit_count() for node in members(nodes & ~self.centre)
        }
        results = []
        for node in sorted(degrees, key=degrees.__getitem__)[: self.branches]:
            rest = nodes ^ (1 << node)
            pieces = [rest] if degrees[node] == 1 else self.graph.pieces(rest)
            results.append(max(pieces, key=lambda piece: (piece & self.centre, piece.bit_count())))
        return list(dict.fromkeys(results))

    def _most_promising(self, children: list[_State]) -> _State:
        """The mean reward so far, plus a bonus for a high value and few visits."""
        total = math.sqrt(max(1, sum(child.visits for child in children)))
        return max(
            children,
            key=lambda c: c.reward / max(c.visits, 1) + self.exploration * c.value * total / (1 + c.visits),
        )
