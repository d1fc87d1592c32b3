import networkx as nx
import pytest
import torch
from explain_samples import explainer, ring
from torch_geometric.data import Batch, Data
from torch_geometric.explain import DummyExplainer, Explanation
from torch_geometric.explain import fidelity as pyg_fidelity
from torch_geometric.nn import GCN, GIN, global_add_pool
from torch_geometric.utils import from_networkx

import engage_ops
from engage_ops.explain import LinearProbe, at_sparsity, fidelity, log_sparsity, sparsity
from engage_ops.train import Trainer


class Features(torch.nn.Module):
    def forward(self, x, edge_index):
        return x


def test_sparsity_uses_the_mean_of_all_graphs():
    scores = torch.tensor([1.0, 0.9, 0.8, 0, 0, 0])
    assert sparsity(scores) == 0.5
    assert sparsity(scores, torch.tensor([0, 0, 2, 2, 2, 2])) == (0 + 0.75) / 2
    assert sparsity(torch.full((7,), 0.1)) == 1


def test_each_graph_keeps_its_own_top_share():
    soft = Explanation(
        node_mask=torch.tensor([0.1, 0.2, 0.9, 0.6, 0.7, 0.8])[:, None],
        edge_mask=torch.tensor([0.1, 0.2, 0.9, 0.8]),
        edge_index=torch.tensor([[0, 1, 2, 3], [1, 0, 3, 2]]),
        batch=torch.tensor([0, 0, 1, 1, 1, 1]),
    )
    hard = at_sparsity(soft, 0.5)
    assert hard.node_mask[:, 0].tolist() == [0, 1, 1, 0, 0, 1]
    assert hard.edge_mask.tolist() == [0, 1, 1, 0]
    assert at_sparsity(soft, 0).node_mask.all()
    assert not at_sparsity(soft, 1).edge_mask.any()
    assert soft.edge_mask[0] == 0.1
    with pytest.raises(ValueError, match="sparsity must be between 0 and 1, got 80"):
        at_sparsity(soft, 80)


def test_ties_do_not_follow_the_order_of_nodes():
    flat = Explanation(node_mask=torch.ones(1000, 1), batch=torch.zeros(1000, dtype=torch.long))
    assert at_sparsity(flat, 0.5).node_mask[:500].mean() == pytest.approx(0.5, abs=0.08)


def test_fidelity_of_the_true_and_of_the_opposite_explanation():
    graphs = [ring(10, 1) for _ in range(20)]
    for number, graph in enumerate(graphs):  # node 3 alone decides the class
        graph.x, graph.y = torch.zeros(10, 1), torch.tensor([number % 2])
        graph.x[3] = number % 2
    probe, positives = (
        LinearProbe(Features(), Batch.from_data_list(graphs)),
        Batch.from_data_list(graphs[1::2]),
    )
    explain = explainer(probe, DummyExplainer(), "graph", "multiclass_classification", edge_mask_type=None)
    explanation = explain(positives.x, positives.edge_index, batch=positives.batch)
    explanation.node_mask = positives.x
    assert fidelity(explain, explanation, 0.9) == (1, 0)
    explanation.node_mask = 1 - positives.x
    assert fidelity(explain, explanation, 0.9) == (0, 1)


def test_a_node_probe_uses_only_the_chosen_labels():
    y = torch.tensor([0, 2, 3] * 20)
    data = Data(100 + torch.eye(4)[y] * torch.tensor([1, 1, 50, 0.01]), ring(60).edge_index, y=y.clone())
    data.y[30:] = -1
    probe = LinearProbe(Features(), data, rows=data.y >= 0)
    assert probe(data.x, data.edge_index).argmax(dim=1).equal(y)
    with pytest.raises(ValueError, match="negative labels"):
        LinearProbe(Features(), data)


def test_logging_sparsity_does_not_change_training():
    graphs = [ring(nodes) for nodes in range(4, 14)]
    plain = Trainer(graphs, epochs=3, device="cpu").fit(progress=False)
    logged = Trainer(graphs, epochs=3, device="cpu").fit(progress=False, on_epoch=log_sparsity)
    assert logged.embed().equal(plain.embed())
    scores = engage_ops.sam(plain.node_embeddings(), ptr=plain.graph.ptr)
    assert [sorted(epoch) for epoch in logged.history] == [["loss", "sparsity"]] * 3
    assert logged.history[-1]["sparsity"] == sparsity(scores, plain.graph.batch)


@pytest.mark.parametrize(
    ("guide", "centrality"),
    [("degree", lambda g: {n: d + 1 for n, d in g.degree}), ("pagerank", nx.pagerank)],
)
def test_centrality_guides_agree_with_networkx(guide, centrality):
    graph = nx.Graph(nx.barabasi_albert_graph(40, 2, seed=0).edges)
    expected = engage_ops.rescale(torch.tensor([centrality(graph)[node] for node in graph]).log())
    trainer = Trainer(from_networkx(graph), guide=guide, epochs=2, widths=[8], device="cpu").fit(
        progress=False
    )
    torch.testing.assert_close(trainer.scores, expected, atol=1e-3, rtol=0)
    assert (Trainer(ring(9), guide=guide).current_scores() == 0.5).all()


@pytest.mark.parametrize("kind", ["model", "phenomenon"])
@pytest.mark.parametrize("index", [None, torch.arange(30) % 3 == 0])
def test_fidelity_is_pygs_on_the_hard_masks(kind, index):
    batch = Batch.from_data_list([ring(5 + number % 4) for number in range(30)])
    probe = LinearProbe(GIN(5, 8, 2), batch)
    explain = explainer(probe, DummyExplainer(), "graph", "multiclass_classification", explanation_type=kind)
    target = batch.y if kind == "phenomenon" else None
    explanation = explain(batch.x, batch.edge_index, batch=batch.batch, target=target, index=index)
    expected = pyg_fidelity(explain, at_sparsity(explanation, 0.7))
    assert fidelity(explain, explanation, 0.7) == pytest.approx(expected)
    assert min(expected) > 0


def test_a_probe_of_float_labels_is_a_regression():
    batch = Batch.from_data_list([ring(5 + number % 4) for number in range(40)])
    batch.y = global_add_pool(batch.x, batch.batch) @ torch.randn(5, 2) + 7
    expected = batch.y.clone()
    batch.y[30:] = torch.nan
    probe = LinearProbe(Features(), batch, rows=torch.arange(30))
    torch.testing.assert_close(probe(batch.x, batch.edge_index, batch.batch), expected, atol=0.02, rtol=0)
    with pytest.raises(ValueError, match="has gaps"):
        LinearProbe(Features(), batch)


def test_a_large_set_is_embedded_in_parts(monkeypatch):
    batch, encoder, sizes = Batch.from_data_list([ring(5 + n % 4) for n in range(30)]), GCN(5, 8, 2), []
    batch.edge_weight = torch.rand(batch.num_edges)
    whole = LinearProbe(encoder, batch)
    monkeypatch.setattr("engage_ops.explain.probe.NODES_AT_ONCE", 50)
    encoder.register_forward_hook(lambda _, __, z: sizes.append(len(z)))
    torch.testing.assert_close(LinearProbe(encoder, batch).weight, whole.weight, atol=1e-3, rtol=1e-3)
    assert max(sizes) <= 50
