import itertools
import math

import networkx as nx
import pytest
import torch
from explain_samples import explainer
from torch_geometric.data import Batch
from torch_geometric.nn import GCN, SimpleConv, global_add_pool
from torch_geometric.utils import from_networkx

from engage_ops.explain import SubgraphX
from engage_ops.explain.shapley import shapley_values

CLASSES = "multiclass_classification"


class Triangles(torch.nn.Module):
    """Says 1 for a graph with a triangle of nodes that have their features."""

    def __init__(self, outputs=2):
        super().__init__()
        self.conv, self.outputs, self.graphs_per_call = SimpleConv(), outputs, []

    def forward(self, x, edge_index, batch=None):
        adjacency = torch.sparse_coo_tensor(
            edge_index, x[edge_index, 0].prod(dim=0), (len(x),) * 2, check_invariants=False
        )
        corners = ((adjacency @ adjacency) * adjacency).sum(dim=1).to_dense()[:, None]
        logit = global_add_pool(corners, batch) - 3
        self.graphs_per_call.append(len(logit))
        return logit if self.outputs == 1 else torch.cat([-logit, logit], dim=1)


def planted(seed, stray=0):
    """A tree with one triangle, its nodes shuffled. `motif` marks the triangle."""
    graph = nx.barabasi_albert_graph(11, 1, seed=seed)
    graph.add_edges_from([(11, 12), (12, 13), (13, 11), (11, seed)])
    graph.add_nodes_from(range(14, 14 + stray))
    data = from_networkx(graph)
    data.x, data.motif = (
        torch.ones(len(graph), 1),
        torch.isin(torch.arange(len(graph)), torch.tensor([11, 12, 13])),
    )
    return data.subgraph(torch.randperm(len(graph)))


@pytest.mark.parametrize(
    ("seed", "stray", "mode"), [(0, 0, CLASSES), (3, 2, CLASSES), (7, 0, "binary_classification")]
)
def test_finds_a_planted_motif_with_batched_calls(seed, stray, mode):
    data, model = planted(seed, stray), Triangles(2 if mode == CLASSES else 1)
    explanation = explainer(model, SubgraphX(max_nodes=3, samples=10), "graph", mode)(data.x, data.edge_index)
    assert explanation.node_mask[:, 0].bool().equal(data.motif)
    assert explanation.edge_mask.sum() == 6
    assert (explanation.ranking == 1).equal(data.motif)
    assert max(model.graphs_per_call) >= 40


def test_graphs_of_a_batch_are_explained_apart():
    batch = Batch.from_data_list([planted(1), planted(2)])
    explain = explainer(Triangles(), SubgraphX(max_nodes=3, rollouts=3, samples=10), "graph", CLASSES)
    assert explain(batch.x, batch.edge_index, batch=batch.batch).node_mask[:, 0].bool().equal(batch.motif)
    second = explain(batch.x, batch.edge_index, batch=batch.batch, index=1)
    assert second.node_mask[:, 0].bool().equal(batch.motif & (batch.batch == 1))


def test_a_nodes_explanation_is_small_connected_and_holds_the_node():
    graph = nx.barabasi_albert_graph(40, 1, seed=0)
    edges, x = from_networkx(graph).edge_index, torch.randn(40, 3)
    explain = explainer(GCN(3, 8, 2, out_channels=3), SubgraphX(4, rollouts=3, samples=8), "node", CLASSES)
    explanation = explain(x, edges, index=17, edge_weight=torch.rand(edges.size(1)))
    chosen = explanation.node_mask.nonzero()[:, 0].tolist()
    assert 17 in chosen
    assert len(chosen) <= 4
    assert nx.is_connected(graph.subgraph(chosen))
    with pytest.raises(ValueError, match="pass it as index="):
        explain(x, edges)


def test_the_estimate_approaches_the_exact_shapley_value():
    edges, x = from_networkx(nx.wheel_graph(7)).edge_index, torch.randn(7, 3)
    model = GCN(3, 8, 2, out_channels=1)
    cache = {}

    def value(present):
        key = tuple(present)
        if key not in cache:
            cache[key] = model(4 * x * torch.tensor(present)[:, None], edges).sum().square().item()
        return cache[key]

    # Nodes 0 and 1 are one player, 2 to 5 are the others, and 6 is always there.
    exact = 0.0
    for others in itertools.product([False, True], repeat=4):
        gain = value([True, True, *others, True]) - value([False, False, *others, True])
        exact += gain / (5 * math.comb(4, sum(others)))

    def game(coalitions):
        return torch.tensor([value(present) for present in coalitions.tolist()])

    nodes = torch.arange(7)[None]
    estimate = shapley_values(game, nodes < 2, nodes < 6, samples=40_000).item()
    assert estimate == pytest.approx(exact, rel=0.01)

    # Only the Shapley weights give the last of five needed players a fifth.
    everyone = shapley_values(
        lambda present: present.all(dim=1).float(), nodes < 2, nodes < 6, samples=40_000
    )
    assert everyone.item() == pytest.approx(1 / 5, abs=0.01)


def test_an_encoder_is_refused():
    with pytest.raises(ValueError, match="put a LinearProbe on an encoder"):
        explainer(GCN(3, 8, 2), SubgraphX(), "node")
