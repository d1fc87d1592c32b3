"""The class activation map (Zhou et al., CVPR 2016; for graphs, Pope et al., CVPR 2019)."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map
from torch_geometric.explain import Explanation
from torch_geometric.explain.config import ModelMode, ModelReturnType
from torch_geometric.utils import scatter

from engage_ops.explain.algorithm import NodeAndEdgeAlgorithm, checked_column, chosen_items
from engage_ops.explain.models import (
    call_scaled,
    evaluating,
    hooked,
    is_per_node,
    message_passing_layers,
    named_layers,
    scaled,
)
from engage_ops.explain.reach import reach
from engage_ops.model_arguments import unwrapped


class ClassActivation(NodeAndEdgeAlgorithm):
    """Explains a class or a regression target by what each node contributes to it, in one backward pass.

    A contribution is a node's activations times the target's gradient by them. Where the model is linear
    in pooled activations, that is the class activation map, and a graph's contributions sum to the target
    less its bias. ``explanation.contribution`` holds them with their signs. The node mask is the positive
    part (for regression, the size), scaled so that each graph's largest is 1. An edge's mask is the
    mean of its ends'.

    Args:
        layer: The submodule, or several, whose activations are read, or "x" for the features. The default is
            what is pooled; at node level it is "x", so that a node's neighbours get their share.
        output: The class or the column of the output to explain. By default, the class that is the target.
    """

    def __init__(self, layer: str | Sequence[str] | None = None, output: int | None = None) -> None:
        super().__init__()
        self.layers, self.output = [layer] if isinstance(layer, str) else list(layer or ()), output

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
        items = chosen_items(index, count, x.device)
        # The gradient by a factor of 1 on a node's activations is the sum of activation times gradient.
        gate = torch.ones(len(x), device=x.device, requires_grad=True)
        with evaluating(model, gradients=True):
            output = self.by_item(
                self._gated(model, gate, x, edge_index, kwargs), count, "the model's output"
            )
            total = self._evidence(output[items], lambda: self.by_item(target, count, "target")[items]).sum()
            contribution = (
                torch.autograd.grad(total, gate, allow_unused=True)[0] if total.requires_grad else None
            )
        if contribution is None:
            raise ValueError(
                "no gradient leads from the model's output to the nodes' activations; "
                "name a submodule that returns node embeddings with ClassActivation(layer=...)"
            )
        if not contribution.isfinite().all():
            raise ValueError(
                "the gradient is not finite; if the model's probabilities reach 0 or 1, return logits"
            )

        ranking = contribution.abs() if self.regression else contribution
        nodes = ranking.relu()
        nodes = (nodes / scatter(nodes, batch, reduce="max")[batch]).nan_to_num(0)
        edges, extras = nodes[edge_index].mean(dim=0), {}
        if index is not None and not self.graph_level:
            near = extras["reach"] = reach(model, items, x, edge_index, kwargs)
            edges *= near[edge_index].all(dim=0)
        return self.explanation(nodes, edges, contribution=contribution, ranking=ranking, **extras)

    def _gated(
        self, model: nn.Module, gate: Tensor, x: Tensor, edge_index: Tensor, kwargs: dict[str, Any]
    ) -> Tensor:
        if self.layers == ["x"] or not (self.layers or self.graph_level):
            return call_scaled(model, gate, x, edge_index, kwargs)

        # Each gate cuts the way back. So activations count only for what they give the readout directly,
        # and a layer that is both pooled and passed on is not counted twice.
        def cut(value: Any) -> Any:
            return scaled(value.detach(), gate) if is_per_node(value, len(x)) else value

        layers = named_layers(model, self.layers) or _outside_message_passing(model)
        with hooked(layers, lambda output: tree_map(cut, output)):
            return model(x if self.layers else cut(x), edge_index, **kwargs)

    def _evidence(self, output: Tensor, target: Callable[[], Tensor]) -> Tensor:
        """For each row, the figure that is explained."""
        columns, mode = output.size(1), self.model_config.mode
        probabilities = self.model_config.return_type == ModelReturnType.probs
        if mode == ModelMode.multiclass_classification:
            classes = target().long() if self.output is None else output.new_tensor([[self.output]]).long()
            if classes.size(1) != 1 or ((classes < 0) | (classes >= columns)).any():
                raise ValueError(
                    f"the class to explain must be one number from 0 to {columns - 1} for each row"
                )
            # Softmax ignores what all logits share, so that is no evidence.
            logits = output.log() if probabilities else output
            return logits.take_along_dim(classes, dim=1)[:, 0] - logits.mean(dim=1)
        if self.output is None and columns > 1:
            raise ValueError(f"the model has {columns} outputs: choose one with ClassActivation(output=...)")
        column = checked_column(self.output or 0, columns)
        if mode == ModelMode.regression:
            return output[:, column]
        logits = output[:, column].logit() if probabilities else output[:, column]
        return torch.where(target()[:, column] > 0, logits, -logits)


def _outside_message_passing(model: nn.Module) -> list[nn.Module]:
    """The submodules that may return a row for each node. Inside those layers, rows may be edges."""
    inside = {
        part
        for layer in message_passing_layers(model)
        for child in layer.children()
        for part in child.modules()
    }
    return [part for part in model.modules() if part is not model and part not in inside]
