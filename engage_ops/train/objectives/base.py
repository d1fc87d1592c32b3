"""What an objective is."""

from torch import Tensor, nn

from ..config.settings import Settings
from ..data.batches import StepBatch
from ..data.graph import View
from ..encoders.base import Encoder


class Objective(nn.Module):
    """A loss with its heads. Its parameters are trained, and its state is part of a checkpoint.

    It is built from the encoder (to copy, not to keep), the width of `encoder.embed`'s rows and the settings.
    """

    # True promises that a step has fixed shapes and reads no value on the host, so that a GPU may replay it.
    capturable = False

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
