"""A model gets the optional arguments that it names."""

import pytest
import torch
from torch import nn

from engage_ops.model_arguments import accepted


class Net(nn.Module):
    def forward(self, x, edge_index, edge_type, batch=None, edge_weight=None, depth=2):
        return x


@pytest.mark.parametrize("wrap", [lambda net: net, torch.compile, nn.DataParallel])
def test_only_what_is_named_and_available(wrap):
    available = {"x": 0, "edge_type": 1, "batch": 2, "edge_weight": None, "edge_attr": 3, "depth": 4}
    assert accepted(wrap(Net()), available) == {"edge_type": 1, "batch": 2}
