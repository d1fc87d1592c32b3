"""`index`, the reach of a node under any layer, and the fidelity of its explanation."""

import subprocess
import sys

import pytest
import torch
from explain_samples import explainer, ring
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch
from torch_geometric.explain import DummyExplainer

from engage_ops.explain import ClassActivation, LinearProbe, SAMExplainer, SubgraphX, at_sparsity, fidelity
from engage_ops.explain.reach import reach

CLASSES = "multiclass_classification"
ALGORITHMS = [SAMExplainer, ClassActivation, lambda: SubgraphX(3, rollouts=1, samples=4)]


class Repeated(nn.Module):
    def __init__(self, layer, times=1):
        super().__init__()
        self.layer, self.times = layer, times

    def forward(self, x, edge_index):
        for _ in range(self.times):
            x = self.layer(x, edge_index)
        return x


class ByHand(nn.Module):
    def forward(self, x, edge_index):
        return x.float().index_add(0, edge_index[1], x.float()[edge_index[0]])


class Shut(nn.Module):
    """Has no gradient here, yet a larger feature two hops away would change it."""

    def forward(self, x, edge_index):
        return (ByHand()(ByHand()(x, edge_index), edge_index) - 100).relu()


class Embedded(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.layers = nn.Embedding(4, 5), gnn.GCN(5, 8, 2, out_channels=3)

    def forward(self, x, edge_index):
        return self.layers(self.table(x), edge_index)


class Centred(nn.Module):
    def forward(self, x, edge_index):
        return x - x.mean(dim=0)


LAYERS = {
    "ChebConv": (lambda: gnn.ChebConv(5, 5, K=4), 3),
    "GatedGraphConv": (lambda: gnn.GatedGraphConv(5, 4), 4),
    "used twice": (lambda: Repeated(gnn.GCNConv(5, 5), 2), 2),
    "APPNP": (lambda: gnn.APPNP(K=9, alpha=0.5), 9),
    "maximum": (lambda: Repeated(gnn.SAGEConv(5, 5, aggr="max"), 3), 3),
    "attention": (lambda: gnn.GAT(5, 8, 2), 2),
    "cached": (lambda: gnn.SGConv(5, 5, K=2, cached=True), 2),
    "MixHopConv": (lambda: gnn.MixHopConv(5, 5, powers=[0, 1, 3]), 3),
    "by hand": (lambda: Repeated(ByHand(), 2), 2),
    "shut": (Shut, 2),
    "global": (Centred, 15),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_the_reach_is_measured(layer, device):
    data, (make, hops) = ring(30).to(device), LAYERS[layer]
    model, expected = make().to(device), (torch.arange(30, device=device) - 15).abs() <= hops
    explain = explainer(model, SAMExplainer(), "node")
    whole, one = explain(data.x, data.edge_index), explain(data.x, data.edge_index, index=15)
    assert one.reach.equal(expected)
    torch.testing.assert_close(one.node_mask, whole.node_mask * expected[:, None])
    searched = explainer(model, SubgraphX(3, rollouts=1, samples=4), "node")(
        data.x, data.edge_index, index=15
    )
    assert (searched.ranking > 0).equal(expected)
    assert searched.node_mask[15] == 1


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (gnn.GraphConv(5, 5), [4, 5]),
        (gnn.GraphConv(5, 5, flow="target_to_source"), [5, 6]),
        (gnn.DirGNNConv(gnn.GraphConv(5, 5)), [4, 5, 6]),
    ],
)
def test_the_reach_follows_the_messages(layer, expected):
    path = torch.stack([torch.arange(9), torch.arange(1, 10)])
    assert reach(layer, torch.tensor([5]), torch.rand(10, 5), path, {}).nonzero()[:, 0].tolist() == expected


def test_a_layers_cache_and_each_layers_mode_are_left_as_they_were():
    data, model = ring(9), Repeated(gnn.SGConv(5, 5, cached=True))
    before = model(data.x, data.edge_index)
    model.layer.eval()
    reach(model, torch.tensor([0]), data.x, data.edge_index, {})
    assert model(0 * data.x, data.edge_index).equal(before)
    assert (model.training, model.layer.training) == (True, False)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("level", ["node", "graph"])
def test_index_is_read_as_indexing_reads_it(algorithm, level):
    data = ring(12) if level == "node" else Batch.from_data_list([ring(4 + i % 3) for i in range(12)])
    data.y = torch.arange(12) % 2
    chosen = algorithm()
    chosen.layer = "encoder"
    explain = explainer(LinearProbe(gnn.GCN(5, 8, 2), data), chosen, level, CLASSES)

    def mask(index):
        torch.manual_seed(0)
        return explain(data.x, data.edge_index, batch=data.batch, index=index).node_mask

    assert mask(11).any()
    for same in (-1, torch.arange(12) == 11, torch.tensor(11), torch.tensor([11, -1]), [11]):
        assert mask(same).equal(mask(11))
    for wrong in (12, -13, torch.ones(5, dtype=torch.bool)):
        with pytest.raises(IndexError, match="among 12 predictions"):
            mask(wrong)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_integer_features(algorithm):
    edges, x = ring(20).edge_index, torch.zeros(20, dtype=torch.long)
    x[8:12] = 3
    explain = explainer(Embedded(), algorithm(), "node", CLASSES)
    explanation = explain(x, edges, index=10)
    assert explanation.reach.nonzero()[:, 0].tolist() == [8, 9, 10, 11, 12]
    assert explanation.node_mask.any()
    assert fidelity(explain, explanation, 0)[1] == 0


def test_fidelity_of_a_node_is_at_a_sparsity_of_its_reach():
    edges, x = ring(200).edge_index, torch.tensor([[0.1, 0]]).repeat(200, 1)
    x[101, 1] = 1  # this neighbour decides node 100's class
    explain = explainer(Repeated(ByHand(), 2), DummyExplainer(), "node", CLASSES, edge_mask_type=None)
    explanation = explain(x, edges, index=100)
    near = ((torch.arange(200) - 100).abs() <= 2)[:, None]
    explanation.node_mask = near * (0.5 + x[:, 1:])
    assert fidelity(explain, explanation, 0.8) == (1, 0)
    explanation.node_mask = near * (1.5 - x[:, 1:])
    assert fidelity(explain, explanation, 0.8) == (0, 1)


def test_a_nodes_share_is_of_its_reach():
    data = ring(200)
    explanation = explainer(gnn.GCN(5, 8, 2), SAMExplainer(), "node")(data.x, data.edge_index, index=7)
    hard = at_sparsity(explanation, 0.6)
    assert (hard.node_mask.sum(), hard.node_mask[5:10].sum(), hard.edge_mask.sum()) == (2, 2, 3)


@pytest.mark.slow
def test_importing_the_explainers_leaves_the_trainer_alone():
    program = "import sys, engage_ops.explain; print([m for m in sys.modules if 'engage_ops.train' in m])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
