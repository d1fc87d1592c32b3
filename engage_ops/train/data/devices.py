"""Where the data lives during training."""

import torch
from torch import Tensor

from .graph import Graph

# Sorted edges, views and a few layers of all nodes take about this many times the data and one layer.
WORKING_COPIES = 4


def fits(graph: Graph, width: int, device: torch.device) -> bool:
    """Whether the device can hold all of it. By total memory, so that other programs do not decide."""
    if device.type != "cuda" or graph.x.device == device:
        return True
    size = sum(part.nbytes for part in (graph.x, graph.edge_index, *graph.attributes().values()))
    # Only a single graph's nodes go through a layer all at once.
    layer = 4 * width * graph.num_items
    return WORKING_COPIES * (size + layer) <= torch.cuda.get_device_properties(device).total_memory


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """To the device, without waiting for the work that is queued there."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
