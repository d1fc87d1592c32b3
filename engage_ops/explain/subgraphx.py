"""SubgraphX (Yuan et al., ICML 2021): a tree search for the connected subgraph of most Shapley value."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import networkx as nx
import torch
from torch import Tensor, nn
from torch_geometric.explain import Explanation
from torch_geometric.explain.config import ModelMode, ModelReturnType
from torch_geometric.utils import subgraph

from engage_ops.explain.models import NodeAndEdgeAlgorithm, accepted, evaluating, reach, within_hops
from engage_ops.explain.shapley import Game, shapley_values

Nodes = frozenset[int]


@dataclass(eq=False)
class _State:
    nodes: Nodes
    value: float
    parent: "_State | None"
    children: "list[_State] | None" = None  # not yet expanded
    visits: int = 0
    reward: float = 0.0


class SubgraphX(NodeAndEdgeAlgorithm):
    """Explains a classifier's prediction by one connected subgraph.

    The search prunes a node at a time. A node that is left out of a coalition has its features
    zeroed. The masks are 1 on the best subgraph, and ``explanation.ranking`` orders all nodes by
    how long they lasted on the way to it. Draws come from torch's global generator.

    Args:
        max_nodes: The most nodes that the subgraph may have.
        rollouts: How many times the search descends.
        samples: Coalitions for each Shapley value.
        branches: How many nodes, those of lowest degree, the search considers pruning at each step.
        exploration: The weight of a subgraph's own value against what was found below it.
        batch_nodes: About how many nodes go through the model in one call.
    """

    def __init__(
        self,
        max_nodes: int = 5,
        rollouts: int = 10,
        samples: int = 50,
        branches: int = 12,
        exploration: float = 10.0,
        batch_nodes: int = 20_000,
    ) -> None:
        super().__init__()
        if min(max_nodes, rollouts, samples, branches, batch_nodes) < 1:
            raise ValueError("max_nodes, rollouts, samples, branches and batch_nodes must be at least 1")
        self.max_nodes, self.rollouts, self.samples = max_nodes, rollouts, samples
        self.branches, self.exploration, self.batch_nodes = branches, exploration, batch_nodes

    def supports(self) -> bool:
        if self.model_config.mode == ModelMode.regression:
            raise ValueError("SubgraphX explains classifiers; put a LinearProbe on an encoder")
        return super().supports()

    def forward(
        self,
        model: nn.Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        target: Tensor,
        index: Tensor | None = None,
        **kwargs: Any,
    ) -> Explanation:
        batch, hops = self.graph_of_nodes(x, kwargs.get("batch")), reach(model)
        if not self.graph_level and (index is None or index.numel() != 1):
            raise ValueError("at node level SubgraphX explains one node: pass it as index=")
        chosen, ranking = torch.zeros_like(batch, dtype=torch.bool), torch.zeros(len(x), device=x.device)
        for item in (batch.unique() if index is None else index.flatten()).tolist():
            # One hop more than messages travel, because layers such as GCN's look at degrees.
            part = batch == item if self.graph_level else within_hops(item, hops + 1, edge_index, len(x))
            edges, _, kept = subgraph(part, edge_index, relabel_nodes=True, return_edge_mask=True)
            nodes = part.nonzero().flatten()
            centre = None if self.graph_level else int(part[:item].sum())
            extras = {name: _crop(name, value, part, kept) for name, value in kwargs.items()}
            with evaluating(model):
                game = self._game(model, x[part], edges, extras, centre, int(target.flatten()[item]))
                best = self._search(game, edges, len(nodes), hops, centre)
            chosen[nodes[list(best.nodes)]] = True
            path = [nodes[list(state.nodes)] for state in _ancestry(best)]
            ranking += torch.cat(path).bincount(minlength=len(x)) / len(path)
        return self.explanation(chosen, chosen[edge_index].all(dim=0), ranking=ranking)

    def _game(
        self,
        model: nn.Module,
        x: Tensor,
        edges: Tensor,
        extras: dict[str, Any],
        centre: int | None,
        label: int,
    ) -> Game:
        """The probability of ``label``, for many coalitions side by side in each model call."""
        nodes = len(x)
        takes_batch = "batch" in extras or bool(accepted(model, {"batch": True}))
        # A graph-level model that cannot tell graphs apart has to see them one at a time.
        at_once = max(1, self.batch_nodes // nodes) if takes_batch or centre is not None else 1

        def probabilities(present: Tensor) -> Tensor:
            copies = torch.arange(len(present), device=x.device)
            arguments = {name: _repeat(value, len(present)) for name, value in extras.items()}
            if takes_batch:
                arguments["batch"] = copies.repeat_interleave(nodes)
            features = (x * present.view(len(present), nodes, *[1] * (x.dim() - 1))).flatten(0, 1)
            output = model(features, (edges[:, None] + nodes * copies[:, None]).flatten(1), **arguments)
            rows = output.reshape(len(present), -1) if centre is None else output[centre::nodes]
            return self._probability(rows.reshape(len(present), -1).float(), label)

        return lambda coalitions: torch.cat([probabilities(part) for part in coalitions.split(at_once)])

    def _probability(self, output: Tensor, label: int) -> Tensor:
        returned = self.model_config.return_type
        if self.model_config.mode == ModelMode.binary_classification:
            positive = output[:, 0].sigmoid() if returned == ModelReturnType.raw else output[:, 0]
            return positive if label else 1 - positive
        return (output if returned == ModelReturnType.probs else output.softmax(dim=1))[:, label]

    def _search(self, game: Game, edges: Tensor, nodes: int, hops: int, centre: int | None) -> _State:
        graph = nx.Graph(edges.T.tolist())
        graph.add_nodes_from(range(nodes))
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))

        def marks(groups: list[Any]) -> Tensor:
            return torch.tensor(
                [[node in group for node in range(nodes)] for group in groups], device=edges.device
            )

        def values(subgraphs: list[Nodes]) -> list[float]:
            players = marks([_around(graph, nodes, hops) for nodes in subgraphs])
            return shapley_values(game, marks(subgraphs), players, self.samples).tolist()

        start = frozenset(graph) if centre is None else _around(graph, frozenset([centre]), hops)
        return self._best_leaf(graph, start, centre, values)

    def _best_leaf(
        self, graph: nx.Graph, start: Nodes, centre: int | None, values: Callable[[list[Nodes]], list[float]]
    ) -> _State:
        root = _State(start, 0.0, None)
        states, leaves = {start: root}, []

        def children(state: _State) -> list[_State]:
            if state.children is None:
                options = self._prunings(graph, state.nodes, centre)
                if new := [nodes for nodes in options if nodes not in states]:
                    states.update({n: _State(n, v, state) for n, v in zip(new, values(new), strict=True)})
                state.children = [states[nodes] for nodes in options]
            return state.children

        for _ in range(self.rollouts):
            path = [root]
            while options := children(path[-1]):
                path.append(self._most_promising(options))
            leaves.append(path[-1])
            for state in path:
                state.visits += 1
                state.reward += path[-1].value
        small = [
            state for state in states.values() if state is not root and len(state.nodes) <= self.max_nodes
        ]
        return max(small or leaves, key=lambda state: state.value)

    def _prunings(self, graph: nx.Graph, nodes: Nodes, centre: int | None) -> list[Nodes]:
        """The connected subgraphs one step below ``nodes``; none if it is small enough already."""
        part = graph.subgraph(nodes).copy()
        if not nx.is_connected(part):  # only the whole graph can be in pieces
            return [frozenset(piece) for piece in nx.connected_components(part)]
        if len(nodes) <= self.max_nodes:
            return []
        results = []
        for node in sorted(nodes - {centre}, key=lambda node: (part.degree[node], node))[: self.branches]:
            pieces = nx.connected_components(nx.restricted_view(part, [node], []))
            results.append(frozenset(max(pieces, key=lambda piece: (centre in piece, len(piece)))))
        return list(dict.fromkeys(results))

    def _most_promising(self, children: list[_State]) -> _State:
        """The mean reward so far, plus a bonus for a high value and few visits."""
        total = math.sqrt(max(1, sum(child.visits for child in children)))
        return max(
            children,
            key=lambda c: c.reward / max(c.visits, 1) + self.exploration * c.value * total / (1 + c.visits),
        )


def _around(graph: nx.Graph, nodes: Nodes, hops: int) -> Nodes:
    for _ in range(hops):
        nodes = nodes.union(*(graph.adj[node] for node in nodes))
    return nodes


def _ancestry(state: _State | None) -> Iterator[_State]:
    while state is not None:
        yield state
        state = state.parent


def _crop(name: str, value: Any, nodes: Tensor, edges: Tensor) -> Any:
    """A model argument for a part of the graph. The name decides where the counts are equal."""
    if not isinstance(value, Tensor) or value.dim() == 0:
        return value
    for marks in (edges, nodes) if "edge" in name else (nodes, edges):
        if len(value) == len(marks):
            return value[marks]
    raise ValueError(
        f"SubgraphX copies the graph, so {name} must have a row per node or edge, got {len(value)}"
    )


def _repeat(value: Any, copies: int) -> Any:
    return torch.cat([value] * copies) if isinstance(value, Tensor) and value.dim() > 0 else value
