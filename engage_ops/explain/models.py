"""What explainers need to know about a user's model."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.explain import ExplainerAlgorithm, Explanation
from torch_geometric.explain.config import MaskType, ModelTaskLevel
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import k_hop_subgraph


class NodeAndEdgeAlgorithm(ExplainerAlgorithm):
    """An algorithm that scores whole nodes and edges, at node or graph level."""

    def supports(self) -> bool:
        if self.explainer_config.node_mask_type not in (None, MaskType.object):
            raise ValueError(f"{type(self).__name__} scores whole nodes: use node_mask_type='object' or None")
        if self.model_config.task_level == ModelTaskLevel.edge:
            raise ValueError(f"{type(self).__name__} explains nodes and graphs, not task_level='edge'")
        return True

    @property
    def graph_level(self) -> bool:
        return self.model_config.task_level == ModelTaskLevel.graph

    def graph_of_nodes(self, x: Tensor, batch: Tensor | None) -> Tensor:
        if not isinstance(x, Tensor):
            raise TypeError(f"{type(self).__name__} needs x as one tensor, got {type(x).__name__}")
        return x.new_zeros(len(x), dtype=torch.long) if batch is None else batch

    def explanation(self, node_mask: Tensor, edge_mask: Tensor, **extras: Tensor) -> Explanation:
        """With only the masks that were asked for."""
        config = self.explainer_config
        return Explanation(
            node_mask=node_mask.float().unsqueeze(1) if config.node_mask_type else None,
            edge_mask=edge_mask.float() if config.edge_mask_type else None,
            **extras,
        )


def reach(model: nn.Module) -> int:
    """How many hops a message travels. Layers such as SGConv take K steps."""
    return sum(getattr(part, "K", 1) for part in model.modules() if isinstance(part, MessagePassing))


def within_hops(nodes: Tensor | int, hops: int, edge_index: Tensor, num_nodes: int) -> Tensor:
    """Marks the nodes whose messages get to ``nodes`` in that many hops."""
    near = k_hop_subgraph(nodes, hops, edge_index, num_nodes=num_nodes)[0]
    return edge_index.new_zeros(num_nodes, dtype=torch.bool).index_fill_(0, near, True)


def accepted(model: nn.Module, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of ``batch``, ``edge_weight`` and ``edge_attr`` that are given and that the model names."""
    names = inspect.signature(model.forward).parameters.keys() & {"batch", "edge_weight", "edge_attr"}
    return {name: arguments[name] for name in names if arguments.get(name) is not None}


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)
