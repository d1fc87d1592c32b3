"""A part of the input, and the model's output on many masked copies of it at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.utils import subgraph

from engage_ops.explain.models import scaled
from engage_ops.explain.reach import agree
from engage_ops.model_arguments import named_arguments


@dataclass
class Part:
    """Some nodes as a graph of their own, with their rows of the model's other arguments."""

    nodes: Tensor  # their numbers in the whole
    x: Tensor
    edge_index: Tensor
    extras: dict[str, Any]

    @classmethod
    def of(
        cls, marks: Tensor, x: Tensor, edge_index: Tensor, batch: Tensor, kwargs: Mapping[str, Any]
    ) -> "Part":
        edges, _, kept = subgraph(marks, edge_index, relabel_nodes=True, return_edge_mask=True)
        graphs = batch[marks].bincount(minlength=int(batch.max()) + 1) > 0

        def crop(name: str, value: Any) -> Any:
            if not isinstance(value, Tensor) or value.dim() == 0 or name == "ptr":
                return value
            # The name decides where the counts are equal.
            for rows in (kept, marks, graphs) if "edge" in name else (marks, kept, graphs):
                if len(value) == len(rows):
                    return value[rows]
            raise ValueError(
                f"SubgraphX copies the graph, so {name} must have a row per node, edge or graph, "
                f"got {len(value)}"
            )

        extras = {name: crop(name, value) for name, value in kwargs.items() if value is not None}
        return cls(marks.nonzero().flatten(), x[marks], edges, extras)

    def takes_batch(self, model: nn.Module) -> bool:
        return "batch" in self.extras or "batch" in named_arguments(model)

    def output(self, model: nn.Module) -> Tensor:
        return self.outputs(model, torch.ones(1, len(self.nodes), dtype=torch.bool))

    def copies_stay_apart(self, model: nn.Module) -> bool:
        """Not so if the model normalises over all that it is given, for one."""
        alone = self.output(model).flatten()
        both = self.outputs(model, torch.tensor([[True], [False]]).expand(2, len(self.nodes))).flatten()
        return len(both) == 2 * len(alone) and agree(both[: len(alone)], alone)

    def outputs(self, model: nn.Module, present: Tensor) -> Tensor:
        """The output on a copy for each row of `present`, in which the other nodes' features are zero."""
        copies, nodes = present.shape
        ptr = nodes * torch.arange(copies + 1, device=self.x.device)

        def repeated(value: Any) -> Any:
            return torch.cat([value] * copies) if isinstance(value, Tensor) and value.dim() > 0 else value

        arguments = {name: repeated(value) for name, value in self.extras.items()}
        layout = {"ptr": ptr, "batch_size": copies, "num_graphs": copies, "num_nodes": copies * nodes}
        arguments |= {name: value for name, value in layout.items() if name in arguments}
        if self.takes_batch(model):
            arguments["batch"] = torch.arange(copies, device=ptr.device).repeat_interleave(nodes)
        x = scaled(repeated(self.x), present.to(ptr.device).flatten())
        return model(x, (self.edge_index[:, None] + ptr[:-1, None]).flatten(1), **arguments)
