import pytest
import torch
from explain_samples import explainer, ring
from torch_geometric.data import Batch
from torch_geometric.explain import Explanation, GNNExplainer
from torch_geometric.nn import GCN, GIN, global_mean_pool

import engage_ops
from engage_ops import reference
from engage_ops.explain import LinearProbe, SAMExplainer, graph_embeddings, node_scores
from engage_ops.train import Trainer


@pytest.fixture
def graphs():
    return [ring(nodes) for nodes in range(4, 14)]


def test_node_level_masks_are_the_papers_scores(device):
    data, model = ring(20).to(device), GCN(5, 8, 2, dropout=0.5).to(device)
    explanation = explainer(model, SAMExplainer(k=3), "node")(data.x, data.edge_index)
    assert model.training
    z = model.eval()(data.x, data.edge_index)
    scores = reference.sam_scores(z, reference.knn(z, 3))
    torch.testing.assert_close(explanation.node_mask, scores[:, None])
    torch.testing.assert_close(
        explanation.edge_mask, (scores[data.edge_index[0]] + scores[data.edge_index[1]]) / 2
    )


def test_costs_one_forward_pass():
    data, model, calls = ring(9), GCN(5, 8, 2), []
    model.register_forward_hook(lambda *_: calls.append(1))
    explainer(model, SAMExplainer(), "node")(data.x, data.edge_index)
    assert len(calls) == 1


def test_an_index_hides_what_cannot_matter(graphs):
    data, batch, model = ring(20), Batch.from_data_list(graphs), GCN(5, 8, 2)
    explain = explainer(model, SAMExplainer(), "node", edge_mask_type=None)
    whole, part = explain(data.x, data.edge_index), explain(data.x, data.edge_index, index=10)
    assert "edge_mask" not in part
    assert part.node_mask[8:13].equal(whole.node_mask[8:13])
    assert not part.node_mask[:8].any()
    assert not part.node_mask[13:].any()

    one = explainer(model, SAMExplainer(), "graph")(batch.x, batch.edge_index, batch=batch.batch, index=1)
    assert set(one.node_mask.nonzero()[:, 0].tolist()) <= set(range(4, 9))
    assert one.edge_mask.count_nonzero() == 10


def test_a_named_layer_of_a_graph_classifier(graphs):
    batch, encoder = Batch.from_data_list(graphs), GIN(5, 8, 2)
    probe, inputs = (
        LinearProbe(encoder, batch),
        {"x": batch.x, "edge_index": batch.edge_index, "batch": batch.batch},
    )
    explanation = explainer(probe, SAMExplainer(layer="encoder"), "graph", "multiclass_classification")(
        **inputs
    )
    expected = engage_ops.sam(encoder(batch.x, batch.edge_index), ptr=batch.ptr)
    torch.testing.assert_close(explanation.node_mask[:, 0], expected)
    with pytest.raises(
        ValueError, match=r"must return node embeddings of shape \[85, width\], got \[10, 2\].*layer="
    ):
        explainer(probe, SAMExplainer(), "graph", "multiclass_classification")(**inputs)
    with pytest.raises(ValueError, match="no layer 'encodr'; it has encoder"):
        explainer(probe, SAMExplainer(layer="encodr"), "graph")(**inputs)


@pytest.mark.parametrize("is_member", [True, False])
@pytest.mark.parametrize("k", [0, 3])
def test_one_graph_is_smoothed_against_its_data_set(graphs, is_member, k):
    batch, model = Batch.from_data_list(graphs), GIN(5, 8, 2)
    embeddings = graph_embeddings(model, graphs if is_member else graphs[1:], batch_size=4)
    algorithm = SAMExplainer(k, dataset_embeddings=embeddings)
    alone = explainer(model, algorithm, "graph")(graphs[0].x, graphs[0].edge_index)
    together = engage_ops.sam(model(batch.x, batch.edge_index), k, ptr=batch.ptr)
    torch.testing.assert_close(alone.node_mask[:, 0], engage_ops.rescale(together[:4]), atol=1e-4, rtol=0)


def test_unsupported_settings_say_why():
    with pytest.raises(ValueError, match="use node_mask_type='object'"):
        explainer(GCN(5, 8, 2), SAMExplainer(), "node", node_mask_type="attributes")
    with pytest.raises(ValueError, match="not task_level='edge'"):
        explainer(GCN(5, 8, 2), SAMExplainer(), "edge")


def test_masks_of_any_kind_become_scores():
    path = {"x": torch.ones(4, 2), "edge_index": torch.tensor([[0, 1], [1, 2]])}
    attributions = torch.tensor([[1.0, -3], [0, 0], [1, 1], [0, 1]])
    assert node_scores(Explanation(node_mask=attributions, **path)).tolist() == [1, 0, 0.5, 0.25]
    per_feature = Explanation(node_mask=torch.ones(1, 2), edge_mask=torch.tensor([1.0, 0.5]), **path)
    assert node_scores(per_feature).tolist() == [1, 0.75, 0.5, 0]
    with pytest.raises(ValueError, match="needs a node_mask with a row per node, or an edge_mask"):
        node_scores(Explanation(node_mask=torch.ones(1, 2), **path))


def test_another_explainer_guides_views_and_training(graphs):
    batch = Batch.from_data_list(graphs)
    explain = explainer(
        LinearProbe(GIN(5, 8, 2), batch), GNNExplainer(3), "graph", "multiclass_classification"
    )
    scores = node_scores(explain(batch.x, batch.edge_index, batch=batch.batch))
    view, _ = engage_ops.GuidedAugment()(batch, scores=scores)
    assert view.x[scores.argmax()].equal(batch.x[scores.argmax()])
    assert (
        Trainer(batch, guide=lambda *_: scores, epochs=2, device="cpu")
        .fit(progress=False)
        .scores.equal(scores)
    )


def test_a_phenomenon_is_refused():
    with pytest.raises(ValueError, match=r"never sees a target.*ClassActivation"):
        explainer(GCN(5, 8, 2), SAMExplainer(), "node", explanation_type="phenomenon")


def test_graphs_without_features_get_the_trainers(graphs):
    for graph in graphs:
        graph.x, graph.num_nodes = None, len(graph.x)
    trainer, batch = Trainer(graphs, epochs=1, device="cpu").fit(progress=False), Batch.from_data_list(graphs)
    z = trainer.encoder(trainer.graph.x, trainer.graph.edge_index)
    torch.testing.assert_close(graph_embeddings(trainer.encoder, graphs), global_mean_pool(z, batch.batch))
    probe = LinearProbe(trainer.encoder, batch)
    assert graph_embeddings(probe, graphs, "encoder").equal(graph_embeddings(trainer.encoder, graphs))


def test_a_compiled_encoder_gets_its_arguments(graphs):
    for graph in graphs:
        graph.edge_weight = torch.rand(graph.num_edges)
    model = GCN(5, 8, 2)
    assert graph_embeddings(torch.compile(model), graphs).equal(graph_embeddings(model, graphs))
