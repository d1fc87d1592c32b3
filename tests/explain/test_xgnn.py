import networkx as nx
import pytest
import torch
from torch import nn
from torch_geometric.nn import GCN, global_add_pool
from torch_geometric.transforms import OneHotDegree
from torch_geometric.utils import scatter, to_networkx

from engage_ops.explain import XGNN

C, N, OXYGEN, H = range(4)
VALENCE = [4, 3, 2, 1]


class Nitro(nn.Module):
    """Says 1 for a nitrogen with two oxygens and a carbon. Nothing short of that gets any credit."""

    def __init__(self, outputs=2):
        super().__init__()
        self.outputs, self.calls, self.scale = outputs, [], nn.Buffer(torch.tensor(8.0))

    def forward(self, x, edge_index, batch=None):
        around = scatter(x[edge_index[0]], edge_index[1], dim_size=len(x))
        found = x[:, N] * (around[:, OXYGEN] == 2) * (around[:, C] == 1)
        logit = self.scale * (global_add_pool(found[:, None], batch).clamp(max=1) - 0.5)
        self.calls.append(len(logit))
        return logit if self.outputs == 1 else torch.cat([-logit, logit], dim=1)


class LikesOxygen(nn.Module):
    """The more bonds between oxygens, the better. It cannot tell the graphs of a batch apart."""

    def forward(self, x, edge_index):
        return torch.stack([x.new_ones(()), x[edge_index, OXYGEN].prod(dim=0).sum() / 4])


def test_finds_the_rule_and_nothing_more(device):
    model = Nitro().to(device)
    graphs = XGNN(model, 4, valence=VALENCE, max_nodes=6).generate(1, iterations=25)
    assert sorted(graphs[0].node_type.tolist()) == [C, N, OXYGEN, OXYGEN]
    assert graphs[0].num_edges == 6
    assert model.calls == [64 * 7] * 25
    for graph in graphs:
        assert graph.probability == pytest.approx(
            model(graph.x, graph.edge_index).softmax(dim=1)[0, 1].item()
        )
        assert graph.probability > 0.99
    shapes = [to_networkx(graph.cpu(), ["node_type"], to_undirected=True) for graph in graphs]
    assert all(map(nx.is_connected, shapes))
    assert not any(nx.is_isomorphic(shapes[i - 1], shapes[i], dict.__eq__) for i in range(3))


def test_the_generator_learns():
    model, shares = Nitro(1), []
    model.register_forward_hook(lambda _, __, logits: shares.append((logits[-64:] > 0).float().mean()))
    config = {"mode": "binary_classification", "task_level": "graph", "return_type": "raw"}
    XGNN(model, 4, valence=VALENCE, max_nodes=6, model_config=config).generate(1, iterations=50)
    assert shares[0] < 0.15
    assert shares[-1] > 0.7


def test_valence_holds_against_a_model_that_wants_more():
    options = {"first_type": OXYGEN, "iterations": 15, "episodes": 16}
    (ring,) = XGNN(LikesOxygen(), 4, valence=VALENCE, max_nodes=4, max_edges=6).generate(1, 1, **options)
    assert ring.edge_index[0].bincount().tolist() == [2] * 4
    (clique,) = XGNN(LikesOxygen(), 4, max_nodes=4, max_edges=6).generate(1, 1, **options)
    assert clique.num_edges == 12
    assert clique.is_undirected()
    assert not clique.has_self_loops()


def test_a_rule_of_ones_own_and_a_transform():
    class Hub(nn.Module):
        def forward(self, x, edge_index, batch):
            return global_add_pool(x[:, [0, 3]], batch)

    def is_large(graphs):
        return graphs.batch.bincount() == 6

    xgnn = XGNN(Hub(), 1, max_nodes=6, max_edges=5, rule=is_large, transform=OneHotDegree(5, cat=False))
    graphs = xgnn.generate(1, 50, iterations=10)
    assert sorted(graphs[0].x.argmax(dim=1).tolist()) == [1, 1, 1, 1, 3, 3]
    assert len(graphs) == 6  # all the trees of six nodes


def test_bad_arguments_say_why():
    with pytest.raises(ValueError, match="valence must be 4 numbers"):
        XGNN(Nitro(), 4, valence=[4, 3])
    with pytest.raises(ValueError, match="outputs 0 to 1, got 2"):
        XGNN(Nitro(), 4).generate(2)
    with pytest.raises(ValueError, match="put a LinearProbe on an encoder"):
        XGNN(GCN(4, 8, 2), 4).generate(0)
