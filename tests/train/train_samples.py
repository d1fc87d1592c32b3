"""Small data for the trainer's tests."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

SMALL = {"widths": (8, 8), "head_width": 8, "epochs": 4, "refresh": 2, "device": "cpu"}


def communities(nodes=120, features=12, density=1.0, seed=0):
    """One graph of three classes, which show in both the edges and the features."""
    rng = torch.Generator().manual_seed(seed)
    y = torch.arange(nodes) % 3
    linked = torch.rand(nodes, nodes, generator=rng) < torch.where(y[:, None] == y, 9 / nodes, 1 / nodes)
    x = torch.randn(nodes, features, generator=rng) + 0.5 * torch.randn(3, features, generator=rng)[y]
    x *= torch.rand(x.shape, generator=rng) < density
    return Data(x, to_undirected(linked.triu(1).nonzero().T, num_nodes=nodes), y=y)


def molecules(count=24, features=True, seed=0):
    """Graphs of 4 to 10 nodes. Class 0 is sparse and class 1 is dense."""
    rng = torch.Generator().manual_seed(seed)
    graphs = []
    for index in range(count):
        nodes, label = 4 + index % 7, int(index >= count / 2)
        linked = torch.rand(nodes, nodes, generator=rng) < (0.9 if label else 0.3)
        edges = to_undirected(linked.triu(1).nonzero().T, num_nodes=nodes)
        x = torch.randn(nodes, 5, generator=rng) if features else None
        graphs.append(Data(x, edges, y=torch.tensor([label]), num_nodes=nodes))
    return graphs


def triangle():
    return Data(torch.eye(3), torch.tensor([[0, 1, 1, 2, 2, 0], [1, 0, 2, 1, 0, 2]]))
