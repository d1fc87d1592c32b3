"""The wrapper for a user's own encoder."""

import torch
from torch import Tensor, nn

from engage_ops.model_arguments import named_arguments

from ..data.graph import ALL, View
from .base import Encoder


class Custom(Encoder):
    """Any module whose `forward(x, edge_index)` returns node embeddings, or a list of them by layer."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        if any(getattr(part, "cached", False) for part in module.modules()):
            raise ValueError("the encoder has a layer with cached=True, which would ignore each view's edges")
        self.module, self.arguments = module, named_arguments(module)
        double = any(parameter.dtype == torch.float64 for parameter in module.parameters())
        self._float_type = torch.float64 if double else torch.float32
        # Views hold x as a float32 matrix. This has no rows, and the type and shape that the module gets.
        self.x_like: Tensor | None = None

    def forward(self, *args: object, **kwargs: object) -> Tensor:
        return self.module(*args, **kwargs)

    def layers(self, view: View) -> list[Tensor]:
        graph = view.graph
        kept = ALL if view.edge_mask is None else view.edge_mask.nonzero().flatten()
        available = graph.attributes(edges=kept) | {"batch": graph.batch}
        extras = {name: self._typed(available[name]) for name in self.arguments if name in available}
        x = view.dense_x()
        if self.x_like is not None:
            x = x.to(self.x_like.dtype).reshape(len(x), *self.x_like.shape[1:])
        output = self.module(self._typed(x), graph.edge_index[:, kept], **extras)
        layers = list(output) if isinstance(output, (list, tuple)) else [output]
        for layer in layers:
            if layer.dim() != 2 or len(layer) != graph.num_nodes:
                raise ValueError(
                    f"the encoder must return node embeddings of shape [{graph.num_nodes}, width], "
                    f"got {list(layer.shape)}; the trainer pools them itself"
                )
        return [layer.float() if layer.dtype == torch.float64 else layer for layer in layers]

    def ways_to_pass(self, x: Tensor | None) -> list[Tensor | None]:
        """Values of `x_like` to try in turn. Integers may be categories to look up, or counts to multiply."""
        if x is None or x.is_floating_point() or x.dtype == torch.bool:
            return [None]
        as_given = torch.empty(0, *x.shape[1:], dtype=x.dtype)
        looks_up = any(isinstance(part, (nn.Embedding, nn.EmbeddingBag)) for part in self.module.modules())
        return [as_given, None] if looks_up else [None, as_given]

    def _typed(self, values: Tensor) -> Tensor:
        return values.to(self._float_type) if values.is_floating_point() else values
