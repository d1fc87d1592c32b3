import copy
import itertools
import math

import networkx as nx
import pytest
import torch
from explain_samples import explainer
from torch_geometric.data import Batch
from torch_geometric.nn import GCN, SimpleConv, global_add_pool
from torch_geometric.utils import from_networkx

from engage_ops.explain import SubgraphX, at_sparsity, fidelity
from engage_ops.explain.shapley import ShapleyValues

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

    (estimate,) = ShapleyValues(game, 7, samples=40_000)([0b11], [0b111111])
    assert estimate == pytest.approx(exact, rel=0.01)

    # Only the Shapley weights give the last of five needed players a fifth.
    (everyone,) = ShapleyValues(lambda present: present.all(dim=1).float(), 7, 40_000)([0b11], [0b111111])
    assert everyone == pytest.approx(1 / 5, abs=0.01)


def test_no_coalition_is_played_twice():
    played = []

    def game(present):
        played.extend(map(tuple, present.tolist()))
        return present.sum(dim=1)

    values = ShapleyValues(game, 70, samples=20)
    assert values([0b111, 0b110], [-1, -1]) + values([1 << 69], [-1]) == [3, 2, 1]
    assert len(set(played)) == len(played) <= 5 * 20


def test_an_encoder_of_graphs_is_refused():
    data = planted(0)
    with pytest.raises(ValueError, match="put a LinearProbe on an encoder"):
        explainer(GCN(1, 8, 2), SubgraphX(), "graph")(data.x, data.edge_index)


@pytest.mark.parametrize("output", [None, 1])
def test_regression_finds_what_the_value_rests_on(output):
    data = planted(4)
    explain = explainer(Triangles(), SubgraphX(3, samples=10, output=output), "graph")
    explanation = explain(data.x, data.edge_index)
    assert explanation.node_mask[:, 0].bool().equal(data.motif)
    assert fidelity(explain, explanation, 11 / 14) == (6, 0)


def test_arguments_that_describe_the_batch_describe_the_copies():
    class Scaled(Triangles):
        def forward(self, x, edge_index, batch, batch_size, ptr, scale):
            assert batch_size == len(scale) == len(ptr) - 1 == batch.max() + 1
            return super().forward(x, edge_index, batch) * scale

    batch = Batch.from_data_list([planted(1), planted(2)])
    extras = {"batch": batch.batch, "batch_size": 2, "ptr": batch.ptr, "scale": torch.tensor([[1.0], [2]])}
    explain = explainer(Scaled(), SubgraphX(3, rollouts=3, samples=10), "graph", CLASSES)
    assert explain(batch.x, batch.edge_index, **extras).node_mask[:, 0].bool().equal(batch.motif)


def test_fidelity_follows_the_ranking():
    data = planted(5)
    explain = explainer(Triangles(), SubgraphX(3, samples=10), "graph", CLASSES)
    explanation = explain(data.x, data.edge_index)
    kept = at_sparsity(explanation, 0.5).node_mask[:, 0].bool()
    assert explanation.ranking[kept].min() >= explanation.ranking[~kept].max()
    assert kept.sum() == 7
    as_in_the_manual = copy.copy(explanation)
    as_in_the_manual.node_mask = explanation.ranking[:, None]
    del as_in_the_manual.ranking
    assert at_sparsity(as_in_the_manual, 0.5).node_mask[:, 0].bool().equal(kept)


def test_copies_that_would_affect_each_other_are_played_one_by_one():
    class Normalised(Triangles):
        def forward(self, x, edge_index, batch=None):
            return super().forward(x, edge_index, batch) / (1 + x.mean())

    data, model = planted(0), Normalised()
    explainer(model, SubgraphX(12, rollouts=1, samples=2), "graph", CLASSES)(data.x, data.edge_index)
    assert sorted(model.graphs_per_call)[-2:] == [1, 2]  # the call of two is the trial
