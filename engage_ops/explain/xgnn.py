"""XGNN (Yuan et al., KDD 2020): what a graph classifier takes a class to look like."""

from collections.abc import Callable, Sequence
from typing import Any

import networkx as nx
import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.explain.config import ModelConfig, ModelMode, ModelTaskLevel

from engage_ops.explain.algorithm import checked_column, probabilities
from engage_ops.explain.graph_generator import ABSENT, GraphGenerator
from engage_ops.explain.models import device_of, evaluating
from engage_ops.model_arguments import accepted, named_arguments, unwrapped

LOGITS = ModelConfig("multiclass_classification", "graph", "raw")
LEARNING_RATE = 3e-3
# Enough to keep the generator trying other graphs once it has found a good one.
ENTROPY_WEIGHT = 0.1
# Probabilities that agree to this many digits are a tie, which the smaller graph wins.
DIGITS = 3


class XGNN:
    """Trains a generator, by policy gradient, to grow graphs that ``model`` takes for a class.

    Each step adds an edge, and is rewarded with the class's probability for the graph so far and for the
    best that the episode goes on to. Draws come from torch's global generator.

    Args:
        model: A graph classifier. If it takes ``batch``, all candidates of an iteration share one call.
        node_types: The features of each type of node, ``[types, ...]``, or how many one-hot types there are.
        valence: For each type, the most edges that such a node may have.
        max_nodes: The most nodes that a graph may have.
        max_edges: The most undirected edges. The default is enough for a tree with two more.
        rule: A further rule. It gets graphs side by side (``x``, ``edge_index``, ``batch``, ``node_type``),
            and marks those that are valid. The others are penalised, and never returned.
        transform: Is applied to such graphs before the model sees them, as to add degrees or ``edge_attr``.
        model_config: As for PyG's ``Explainer``. By default the model returns a logit for each class.
    """

    def __init__(
        self,
        model: nn.Module,
        node_types: int | Tensor,
        *,
        valence: Sequence[int] | None = None,
        max_nodes: int = 8,
        max_edges: int | None = None,
        rule: Callable[[Data], Tensor] | None = None,
        transform: Callable[[Data], Data] | None = None,
        model_config: ModelConfig | dict[str, Any] = LOGITS,
    ) -> None:
        self.model, self.rule, self.transform = unwrapped(model), rule, transform
        self.features = node_types if isinstance(node_types, Tensor) else torch.eye(node_types)
        self.valence = torch.as_tensor([max_nodes] * len(self.features) if valence is None else valence)
        self.max_nodes, self.max_edges = max_nodes, max_nodes + 1 if max_edges is None else max_edges
        self.config = ModelConfig.cast(model_config)
        if self.config.mode == ModelMode.regression or self.config.task_level != ModelTaskLevel.graph:
            raise ValueError("XGNN explains classifiers of graphs; put a LinearProbe on an encoder")
        if min(len(self.features), max_nodes - 1, self.max_edges) < 1:
            raise ValueError("there must be at least 1 node type, 2 nodes and 1 edge")
        if self.valence.shape != (len(self.features),) or self.valence.min() < 1:
            raise ValueError(f"valence must be {len(self.features)} numbers from 1, one for each node type")

    def generate(
        self,
        target: int,
        count: int = 3,
        *,
        first_type: int | None = None,
        iterations: int = 100,
        episodes: int = 64,
    ) -> list[Data]:
        """The ``count`` best distinct graphs that were met, best first, or as many as there were.

        Each is connected, and has ``x``, ``edge_index``, ``node_type`` and the class's ``probability``.
        All grow from one node, which has ``first_type`` if that is given.
        """
        if min(count, iterations, episodes - 1) < 1:
            raise ValueError("count and iterations must be at least 1, and episodes at least 2")
        if first_type is not None and not 0 <= first_type < len(self.features):
            raise ValueError(f"first_type must be from 0 to {len(self.features) - 1}, got {first_type}")
        # The generator is tiny and takes many small steps, so it stays on the CPU.
        generator = GraphGenerator(self.valence.cpu(), self.max_nodes)
        optimizer = torch.optim.Adam(generator.parameters(), LEARNING_RATE)
        best = _Best(count)
        for _ in range(iterations):
            with torch.enable_grad():
                grown = generator(episodes, self.max_edges, first_type)
                types, adjacency = grown.types[1:].flatten(0, 1), grown.adjacency[1:].flatten(0, 1)
                rewards = self._rewards(types, adjacency, target)
                best.consider(rewards, types, adjacency)
                advantages = _advantages(rewards.view(self.max_edges, episodes))
                optimizer.zero_grad()
                (-advantages * grown.log_probability - ENTROPY_WEIGHT * grown.entropy).mean().backward()
            optimizer.step()
        graphs = [self._graphs(types[None], adjacency[None]) for _, types, adjacency in best.graphs]
        for graph, (probability, _, _) in zip(graphs, best.graphs, strict=True):
            graph.probability = probability
            del graph.batch
        return graphs

    def _graphs(self, types: Tensor, adjacency: Tensor) -> Data:
        """The graphs side by side, on the model's device."""
        present = types != ABSENT
        numbers = present.flatten().cumsum(0).view_as(present) - 1
        graph, source, target = adjacency.nonzero().T
        graphs = Data(
            self.features[types[present]],
            torch.stack([numbers[graph, source], numbers[graph, target]]),
            batch=present.nonzero()[:, 0],
            node_type=types[present],
        ).to(device_of(self.model))
        return graphs if self.transform is None else self.transform(graphs)

    def _rewards(self, types: Tensor, adjacency: Tensor, target: int) -> Tensor:
        """The probability of `target` for each graph, or -1 if it breaks the rule."""
        if len(types) > 1 and "batch" not in named_arguments(self.model):
            pairs = zip(types.split(1), adjacency.split(1), strict=True)
            return torch.cat([self._rewards(*pair, target) for pair in pairs])
        graphs = self._graphs(types, adjacency)
        with evaluating(self.model):
            output = self.model(graphs.x, graphs.edge_index, **accepted(self.model, graphs.to_dict()))
        if output.dim() > 1 and len(output) != len(types):
            raise ValueError(
                f"the model must return a row for each of {len(types)} graphs, got {list(output.shape)}; "
                "put a LinearProbe on an encoder"
            )
        chances = probabilities(output.reshape(len(types), -1).float(), self.config)
        rewards = chances[:, checked_column(target, chances.size(1))].cpu()
        if rewards.isnan().any():
            raise ValueError("the model returns NaN for a generated graph")
        return rewards if self.rule is None else rewards.where(self.rule(graphs).cpu().view_as(rewards), -1)


def _advantages(rewards: Tensor) -> Tensor:
    """For each choice, the first node's included: how much better it did than in the other episodes."""
    # The rest of an episode is the rollout of each of its steps.
    returns = rewards + rewards.flip(0).cummax(dim=0).values.flip(0)
    returns = torch.cat([returns[:1], returns])
    gains = returns - returns.mean(dim=1, keepdim=True)
    return gains / gains.std().clamp(min=1e-6)


class _Best:
    """The best valid graphs so far, no two of them isomorphic."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._entries: list[tuple[tuple[float, int], nx.Graph, tuple[float, Tensor, Tensor]]] = []

    @property
    def graphs(self) -> list[tuple[float, Tensor, Tensor]]:
        """The probability, types and adjacency of each."""
        return [entry[2] for entry in self._entries]

    def consider(self, rewards: Tensor, types: Tensor, adjacency: Tensor) -> None:
        sizes = adjacency.sum(dim=(1, 2)).tolist()
        ranks = [(-round(reward, DIGITS), size) for reward, size in zip(rewards.tolist(), sizes, strict=True)]
        for row in sorted((rewards >= 0).nonzero()[:, 0].tolist(), key=ranks.__getitem__):
            if len(self._entries) == self.count and ranks[row] >= self._entries[-1][0]:
                return
            graph = nx.Graph(adjacency[row].nonzero().tolist())
            nx.set_node_attributes(graph, dict(enumerate(types[row].tolist())), "type")
            if not any(nx.is_isomorphic(graph, other, dict.__eq__) for _, other, _ in self._entries):
                self._entries.append((ranks[row], graph, (float(rewards[row]), types[row], adjacency[row])))
                self._entries = sorted(self._entries, key=lambda entry: entry[0])[: self.count]
