"""What the trainer and the objectives ask of an encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..data.graph import Edges, Graph, View
from .readout import pool


class Encoder(nn.Module):
    """A network that embeds views."""

    arguments: tuple[str, ...] = ()  # the optional inputs that it reads, such as "edge_weight"
    own_settings: tuple[str, ...] = ()  # the settings that it reads and other encoders may not
    capturable = False  # whether it takes `Edges`, windows and padding, so that its steps can be replayed
    widest: int  # of such an encoder: the width of its widest layer

    # The trainer sets these two.
    num_features: int  # of its input
    readout = "sum"

    def layers(self, view: View) -> list[Tensor]:
        """The node embeddings after each layer."""
        raise NotImplementedError

    def last_layer(self, view: View) -> Tensor:
        return self.layers(view)[-1]

    def embed(self, view: View, anchors: Tensor | None = None) -> Tensor:
        """A row per graph (all layers pooled, side by side), or per node (only `anchors`, if given)."""
        if view.graph.ptr is None:
            return take_rows(self.last_layer(view), anchors)
        return pool(view.graph, self.layers(view), self.readout)

    def embed_both(self, view1: View, view2: View, anchors: Tensor | None = None) -> Tensor:
        """`embed` of both views as `[2, rows, width]`. Built-in encoders take them together."""
        return torch.stack([self.embed(view, anchors) for view in (view1, view2)])

    def edges(self, graph: Graph, masks: Sequence[Tensor | None]) -> Edges:
        """The graph's edges under each view's mask. Only a `capturable` encoder has this."""
        raise NotImplementedError


def take_rows(values: Tensor, rows: Tensor | None) -> Tensor:
    return values if rows is None else values.index_select(-2, rows)
