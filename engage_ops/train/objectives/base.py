"""What an objective is."""

from typing import Any

from torch import Tensor, nn

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import Graph, View
from ..distributed import gather
from ..encoders.base import Encoder


class Objective(nn.Module):
    """A loss with its heads. Its parameters are trained, and its state is part of a checkpoint.

    It is built from the encoder (to copy, not to keep), the width of `encoder.embed`'s rows and the settings.
    """

    # True lets a GPU replay the step. It promises fixed shapes, no value read on the host, no use of a
    # view's edges but through the encoder, and no use of nodes that `graph.is_real` marks as padding.
    capturable = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.capturable = vars(cls).get("capturable", False)  # a promise is not inherited

    def __init__(self, encoder: Encoder, width: int, settings: Settings) -> None:
        super().__init__()

    def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
        """The loss of one step. Rows pass through `gather`, so that it covers all processes."""
        raise NotImplementedError

    def chance_loss(self, rows: int) -> float | None:
        """The loss of guessing, with this many nodes or graphs in a step; None if there is no such level."""
        return None

    def after_step(self, encoder: Encoder) -> None:
        """Called after each update of the parameters, for example to move a target encoder."""


def mean_over_nodes(graph: Graph, values: Tensor) -> Tensor:
    """Of a value for each node of a batch of graphs: over all processes, and without the padding."""
    if graph.is_real is None:
        return gather(values[:, None]).mean()
    return values.where(graph.is_real, 0).sum() / graph.offsets[-1]
