"""SubgraphX (Yuan et al., ICML 2021): a tree search for the connected subgraph of most Shapley value."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.explain import Explanation
from torch_geometric.explain.config import ModelMode

from engage_ops.explain.algorithm import NodeAndEdgeAlgorithm, checked_column, chosen_items, probabilities
from engage_ops.explain.copies import Part
from engage_ops.explain.models import evaluating, message_passing_layers
from engage_ops.explain.reach import agree, distances, reach
from engage_ops.explain.shapley import ShapleyValues, to_marks, to_sets
from engage_ops.explain.subgraph_search import Adjacency, Search
from engage_ops.model_arguments import unwrapped


class SubgraphX(NodeAndEdgeAlgorithm):
    """Explains a prediction by one connected subgraph.

    The search prunes a node at a time. A node that is left out of a coalition has its features
    zeroed. A coalition is worth the probability of the target class or, for regression, minus its
    absolute error. The masks are 1 on the best subgraph, and ``explanation.ranking`` orders all nodes
    by how long they lasted on the way to it. Draws come from torch's global generator.

    Args:
        max_nodes: The most nodes that the subgraph may have.
        rollouts: How many times the search descends.
        samples: Coalitions for each Shapley value.
        branches: How many nodes, those of lowest degree, the search considers pruning at each step.
        exploration: The weight of a subgraph's own value against what was found below it.
        batch_nodes: About how many nodes go through the model in one call.
        output: The class or the column of the output to explain. By default the class that is the target,
            or all columns together.
    """

    def __init__(
        self,
        max_nodes: int = 5,
        rollouts: int = 10,
        samples: int = 50,
        branches: int = 12,
        exploration: float = 10.0,
        batch_nodes: int = 20_000,
        output: int | None = None,
    ) -> None:
        super().__init__()
        if min(max_nodes, rollouts, samples, branches, batch_nodes) < 1:
            raise ValueError("max_nodes, rollouts, samples, branches and batch_nodes must be at least 1")
        self.max_nodes, self.rollouts, self.samples = max_nodes, rollouts, samples
        self.branches, self.exploration, self.batch_nodes = branches, exploration, batch_nodes
        self.output = output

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
        model, batch = unwrapped(model), self.graph_of_nodes(x, edge_index, kwargs.get("batch"))
        count = self.count_items(batch)
        items, targets = chosen_items(index, count, x.device), self.by_item(target, count, "the prediction")
        if not self.graph_level and len(items) != 1:
            raise ValueError("at node level SubgraphX explains one node: pass it as index=")
        crop = partial(Part.of, x=x, edge_index=edge_index, batch=batch, kwargs=kwargs)
        ranking = torch.zeros(len(x), device=x.device)
        with evaluating(model):
            if self.graph_level:
                near = torch.isin(batch, items)
                for item in batch[near].unique().tolist():
                    part = crop(batch == item)
                    ranking[part.nodes] = self._rank(
                        model, part, targets[item], near, None, _steps(model, part)
                    )
            else:
                near = reach(model, items, x, edge_index, kwargs)
                hops_away = distances(items, edge_index, len(x))
                expected = model(x, edge_index, **kwargs)[items]
                part, centre = _enough_for(model, items, expected, crop, hops_away, near, batch)
                hops = int(hops_away[near].nan_to_num(posinf=len(x)).max())
                ranking[part.nodes] = self._rank(model, part, targets[items[0]], near, centre, hops)
        chosen = ranking == 1
        return self.explanation(chosen, chosen[edge_index].all(dim=0), ranking=ranking, reach=near)

    def _rank(
        self,
        model: nn.Module,
        part: Part,
        target: Tensor,
        near: Tensor,
        centre: int | None,
        hops: int,
    ) -> Tensor:
        """For each node of the part, the share of the way to the best subgraph that it lasted."""
        nodes = len(part.nodes)
        at_once = (centre is not None or part.takes_batch(model)) and part.copies_stay_apart(model)
        copies = max(1, self.batch_nodes // nodes) if at_once else 1

        def worth(present: Tensor) -> Tensor:
            output = part.outputs(model, present)
            rows = output if centre is None else output[centre::nodes]
            return self._worth(self.by_item(rows, len(present), "the model's output").float(), target)

        def game(coalitions: Tensor) -> Tensor:
            return torch.cat([worth(present) for present in coalitions.split(copies)])

        graph, shapley = Adjacency(part.edge_index, nodes), ShapleyValues(game, nodes, self.samples)
        (start,) = to_sets(near[part.nodes][None])

        def values(subgraphs: list[int]) -> list[float]:
            return shapley(subgraphs, [graph.around(each, hops) & start for each in subgraphs])

        kept = 0 if centre is None else 1 << centre
        search = Search(graph, values, kept, self.max_nodes, self.branches, self.exploration)
        path = search.best_path(start, self.rollouts)
        return (to_marks(path, nodes).sum(dim=0) / len(path)).to(near.device)

    def _worth(self, output: Tensor, target: Tensor) -> Tensor:
        config = self.model_config
        if config.mode == ModelMode.multiclass_classification:
            label = int(target) if self.output is None else self.output
            return probabilities(output, config)[:, checked_column(label, output.size(1))]
        errors = (
            (output if self.regression else probabilities(output, config)[:, 1::2]) - target.float()
        ).abs()
        if self.output is not None:
            return -errors[:, checked_column(self.output, output.size(1))]
        return -errors.mean(dim=1)


def _steps(model: nn.Module, part: Part) -> int:
    """How many times messages are passed in one call. A model that passes its own may see the whole graph."""
    steps: list[None] = []
    with ExitStack() as hooks:
        for layer in message_passing_layers(model):
            hooks.enter_context(layer.register_propagate_forward_hook(lambda *_: steps.append(None)))
        part.output(model)
    return len(steps) or len(part.nodes)


def _enough_for(
    model: nn.Module,
    node: Tensor,
    expected: Tensor,
    crop: Callable[[Tensor], Part],
    hops_away: Tensor,
    near: Tensor,
    batch: Tensor,
) -> tuple[Part, int]:
    """A part on which the node has its true output, and its place there."""
    # One hop more than features travel, because layers such as GCN's look at degrees.
    for marks in (hops_away <= hops_away[near].max() + 1) & (batch == batch[node]), batch == batch[node]:
        part, centre = crop(marks), int(marks[: int(node)].sum())
        if marks.all() or agree(part.output(model)[[centre]], expected):
            return part, centre
    raise ValueError(
        "the node's prediction depends on other graphs of the batch: explain it in its own graph"
    )
