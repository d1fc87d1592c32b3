"""Which graphs or nodes of an explanation get a panel, and how much around them is shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.explain import Explanation
from torch_geometric.explain.config import ModelTaskLevel

from engage_ops.explain.algorithm import chosen_items
from engage_ops.explain.reach import distances
from engage_ops.explain.scores import node_importance

# Beyond this a drawing is a blot, and its layout slow.
MAX_NODES = 300
MAX_PANELS = 60


@dataclass(frozen=True)
class Subject:
    """One graph or node of an explanation. The tensors are those of the whole explanation, on the CPU."""

    kind: str
    item: int
    explanation: Explanation
    values: Tensor
    edge_index: Tensor
    weights: Tensor
    batch: Tensor

    @property
    def signed(self) -> bool:
        return "contribution" in self.explanation

    @property
    def graph(self) -> int:
        return self.item if self.kind == "graph" else int(self.batch[self.item])

    @property
    def graphs(self) -> int:
        return int(self.batch.max()) + 1

    def whole_graph(self) -> Tensor:
        return self.batch == self.graph

    def surroundings(self) -> Tensor:
        marks = self.whole_graph()
        if self.kind == "graph":  # of a large one, those of its most important node
            return nearest(marks, int(self.values.abs().where(marks, -1).argmax()), self.edge_index)
        return nearest(marks & self._near_the_node(), self.item, self.edge_index)

    def _near_the_node(self) -> Tensor:
        """Its reach; from other explainers, as far as the mask goes; in a mask of many nodes, two hops."""
        hops = distances(torch.tensor([self.item]), self.edge_index, len(self.batch))
        if chosen_items(self.explanation.get("index"), len(hops), hops.device).tolist() != [self.item]:
            return hops <= 2
        if "reach" in self.explanation:
            return self.explanation.reach.cpu()
        return hops <= max(hops[(self.values != 0) & hops.isfinite()].tolist(), default=1)


def subjects_of(explanation: Explanation, items: Sequence[int] | None) -> list[Subject]:
    """Those items, or else the explained ones. An explanation of all nodes is drawn as its whole graphs."""
    edge_index = explanation.edge_index.cpu()
    values = explanation.contribution if "contribution" in explanation else node_importance(explanation)
    weights = explanation.get("edge_mask", torch.zeros(edge_index.size(1))).detach().abs().cpu()
    batch = explanation.get("batch", torch.zeros(len(values), dtype=torch.long)).cpu()
    config, index = getattr(explanation, "_model_config", None), explanation.get("index")
    level = ModelTaskLevel.graph if config is None else config.task_level
    if level == ModelTaskLevel.node and (items is not None or index is not None):
        kind, count = "node", len(batch)
    else:
        kind, count, index = "graph", int(batch.max()) + 1, index if level == ModelTaskLevel.graph else None
    chosen = chosen_items(index, count, batch.device).tolist() if items is None else list(map(int, items))
    check_items(chosen, count, kind)
    values = values.detach().float().cpu()
    return [Subject(kind, item, explanation, values, edge_index, weights, batch) for item in chosen]


def check_count(panels: int) -> None:
    if not 0 < panels <= MAX_PANELS:
        raise ValueError(f"a picture shows 1 to {MAX_PANELS} graphs or nodes, got {panels}: choose some")


def check_items(items: Sequence[int], count: int, kind: str) -> None:
    check_count(len(items))
    if wrong := [item for item in items if not 0 <= item < count]:
        raise ValueError(f"there is no {kind} {wrong[0]}: the data has {kind}s 0 to {count - 1}")


def nearest(marks: Tensor, start: int, edge_index: Tensor) -> Tensor:
    """The marked nodes; if they are too many to see, those nearest to `start`."""
    if marks.sum() <= MAX_NODES:
        return marks
    order = distances(torch.tensor([start]), edge_index, len(marks)).argsort(stable=True)
    return torch.zeros_like(marks).index_fill_(0, order[marks[order]][:MAX_NODES], True)
