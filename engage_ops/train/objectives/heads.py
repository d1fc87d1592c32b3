"""Layers for the objectives' heads."""

from torch import Tensor, nn

from engage_ops.ops.dense import linear


class Linear(nn.Linear):
    """With the encoders' dense product."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
