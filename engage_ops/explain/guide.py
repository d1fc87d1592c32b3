"""The class activation map as a guide for training."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch_geometric.utils import scatter

import engage_ops
from engage_ops.explain.probe import fit_linear

if TYPE_CHECKING:
    from engage_ops.train import Settings
    from engage_ops.train.data.graph import Graph


class ClassGuide:
    """For ``Trainer(guide=...)``: protects the nodes that speak for the class of their graph, or their own.

    Each time, it fits a linear probe on the training labels, and scores nodes by the probe's class
    activation map for the class that it predicts.

    Args:
        y: A label for each node or graph of the training data: integer classes, or floats for regression.
        rows: The training rows, as indices or a mask. It keeps no other label.
    """

    def __init__(self, y: Tensor, rows: Tensor) -> None:
        self.items, self.rows = len(y), torch.arange(len(y))[torch.as_tensor(rows).cpu()]
        self.labels = y.detach().cpu()[self.rows]

    def __call__(self, graph: "Graph", embed: Callable[[], Tensor], settings: "Settings") -> Tensor:
        if graph.num_items != self.items:
            raise ValueError(
                f"ClassGuide has {self.items} labels, but got {graph.num_items} nodes or graphs; "
                "it needs the whole training data, so a loader's subgraphs need n_id"
            )
        z = embed().float()
        item = torch.arange(len(z)) if graph.ptr is None else graph.batch
        item = item.to(z.device)
        pooled = scatter(z, item, dim_size=self.items)
        weight, bias = fit_linear(pooled[self.rows], self.labels, None)
        # Against the average node, so that no class scores higher than another for its share of the bias.
        evidence = (z - z.mean(dim=0)) @ weight.T
        if self.labels.is_floating_point():
            return engage_ops.rescale(evidence.norm(dim=1))
        predicted = torch.addmm(bias, pooled, weight.T).argmax(dim=1)
        return engage_ops.rescale(evidence.gather(1, predicted[item, None])[:, 0].relu())
