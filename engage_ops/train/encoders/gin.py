"""GIN, with BatchNorm after each layer."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch_geometric.nn import GINConv

from engage_ops.ops.sparse import SparseMatrix, as_values

from ..config.settings import Settings
from ..data.graph import Edges, Graph, InputRows
from ..distributed import BatchNorm, total_over_processes, world_size
from .base import take_rows
from .gin_pass import GINPass, Plan
from .readout import from_means
from .stack import Stack, Wanted, project, widened


class GIN(Stack):
    def __init__(self, num_features: int, settings: Settings) -> None:
        convs = [
            GINConv(nn.Sequential(nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Linear(width, width)))
            for inputs, width in pairwise((num_features, *settings.widths))
        ]
        after = [nn.Sequential(nn.ReLU(inplace=True), BatchNorm(width)) for width in settings.widths]
        super().__init__(convs, after, settings)

    def _edges(self, graph: Graph, kept: Tensor | None) -> Edges:
        values = None if kept is None else as_values(kept)
        return Edges(SparseMatrix(graph.adjacency, values, graph.x.new_ones(1, graph.num_nodes)))

    def _run(
        self, graph: Graph, x: InputRows, edges: Edges, wanted: Wanted, anchors: Tensor | None = None
    ) -> list[Tensor]:
        # In bfloat16, BatchNorm would blow rounding up where nodes are alike, as without features.
        with torch.autocast(graph.x.device.type, enabled=False):
            norms, parameters = [norm for _, norm in self.after], []
            for number, (conv, norm) in enumerate(zip(self.convs, norms, strict=True)):
                first, _, second = conv.nn
                weight = first.weight
                if number == 0:
                    x, weight = _first_input(x, weight)
                if edges.features is not None:
                    weight = torch.cat([weight, self._edge_weight(number, edges.features.size(2))], dim=1)
                parameters += [weight, first.bias, second.weight, second.bias, norm.weight, norm.bias]
            training = torch.is_grad_enabled()
            plan = Plan(
                graph,
                edges._replace(matrix=edges.matrix.presorted(training and len(norms) > 1)),
                norms,
                wanted,
                share=total_over_processes if training and world_size() > 1 else None,
                keeps=training,
                recompute=self.recompute,
            )
            outputs = list(GINPass.apply(plan, x, *parameters))
        if wanted == "graphs":
            return [from_means(graph, outputs[0], self.readout)]
        return [*outputs[:-1], take_rows(outputs[-1], anchors)]

    def _edge_weight(self, layer: int, width: int) -> Tensor:
        """What multiplies `Edges.features`, if `_edges` gives any."""
        raise NotImplementedError


def _first_input(x: InputRows, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Wide features are projected before they are summed, which leaves the layer an identity to apply."""
    if isinstance(x, Tensor) and x.size(2) <= 4 * len(weight) + 64:
        return x, widened(weight, x.size(2))
    return project(x, weight), torch.eye(len(weight), dtype=weight.dtype, device=weight.device)
