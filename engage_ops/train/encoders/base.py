"""What the trainer and the objectives ask of an encoder."""

from torch import Tensor, nn

from ..data.graph import View
from .readout import pool


class Encoder(nn.Module):
    """A network that embeds views."""

    arguments: tuple[str, ...] = ()  # the optional inputs that it reads, such as "edge_weight"
    own_settings: tuple[str, ...] = ()  # the settings that it reads and other encoders may not
    capturable = False  # whether its steps can be replayed as a CUDA graph

    # The trainer sets these two.
    num_features: int  # of its input
    readout = "sum"

    def layers(self, view: View) -> list[Tensor]:
        """The node embeddings after each layer."""
        raise NotImplementedError

    def embed(self, view: View, anchors: Tensor | None = None) -> Tensor:
        """A row per graph (all layers pooled, side by side), or per node (only `anchors`, if given)."""
        layers = self.layers(view)
        return (
            take_rows(layers[-1], anchors)
            if view.graph.ptr is None
            else pool(view.graph, layers, self.readout)
        )


def take_rows(values: Tensor, rows: Tensor | None) -> Tensor:
    return values if rows is None else values.index_select(0, rows)
