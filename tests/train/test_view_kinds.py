"""Sampled, diffused, adaptive and hidden views."""

import networkx as nx
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_networkx, is_undirected, to_dense_adj
from train_samples import SMALL, communities, molecules, triangle

from engage_ops.train import Settings, Trainer, load_dataset
from engage_ops.train.config.parts import GUIDES
from engage_ops.train.config.settings import VIEWS
from engage_ops.train.data import diffusion
from engage_ops.train.data.inputs import to_graph
from engage_ops.train.views.draw import draw_views


def labelled_batch():
    """Feature 0 names each node, and each edge's attribute names its ends."""
    graphs = [
        *molecules(9),
        Data(torch.ones(1, 5), torch.empty(2, 0, dtype=torch.long), y=torch.tensor([0]), num_nodes=1),
    ]
    batch = Batch.from_data_list(graphs)
    batch.x[:, 0] = torch.arange(batch.num_nodes) + 1
    batch.edge_attr = batch.x[batch.edge_index.T, 0]
    return to_graph(batch)


def draw(graph, kind, scores=None, **settings):
    return draw_views(graph, scores, Settings(view1=kind, view2="clean", **settings))[0]


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("kind", VIEWS)
def test_no_view_joins_graphs_or_loses_edge_attributes(kind, guided):
    original = labelled_batch()
    graph = draw(original, kind, torch.rand(original.num_nodes) if guided else None).compact().graph
    assert graph.num_items == 10
    assert (graph.sizes > 0).all()
    assert_close(graph.batch, original.batch[graph.x[:, 0].long() - 1])
    assert_close(*graph.batch[graph.edge_index])
    ends = graph.x[graph.edge_index.T, 0]
    existed = (ends[:, None] == original.edge_attr).all(2).any(1)
    assert_close(graph.edge_attr, ends * existed[:, None])
    assert existed.all() == (kind != "diffusion")


@pytest.mark.parametrize(("rate", "kept"), [(0, 120), (0.1, 108), (1, 1)])
@pytest.mark.parametrize("kind", ["drop-nodes", "subgraph"])
def test_node_drop_is_the_share_that_goes(kind, rate, kept):
    graph = to_graph(from_networkx(nx.grid_2d_graph(10, 12)))
    view = draw(graph, kind, node_drop=rate)
    assert view.kept_nodes.sum() == kept
    assert view.kept_nodes[graph.edge_index[:, view.edge_mask]].all()


def test_a_subgraph_is_connected_in_each_graph():
    for _ in range(10):
        graph = draw(labelled_batch(), "subgraph", node_drop=0.4).compact().graph
        pieces = nx.empty_graph(graph.num_nodes)
        pieces.add_edges_from(graph.edge_index.T.tolist())
        assert nx.number_connected_components(pieces) == graph.num_items


@pytest.mark.parametrize("kind", ["drop-nodes", "subgraph"])
def test_scores_favour_their_nodes(kind):
    graph, important = to_graph(communities(600)), torch.arange(600) % 2 == 0
    guided, unguided = (draw(graph, kind, s, node_drop=0.5).kept_nodes for s in (important.float(), None))
    assert guided[important].float().mean() > 0.75
    assert unguided[important].float().mean() == pytest.approx(0.5, abs=0.08)


def test_diffusion_is_personalised_pagerank():
    graph = labelled_batch()
    adjacency = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[0] + torch.eye(graph.num_nodes)
    scale = adjacency.sum(0).rsqrt()
    expected = torch.linalg.inv(torch.eye(graph.num_nodes) - 0.8 * scale[:, None] * adjacency * scale)
    diffused = diffusion.diffuse(graph)
    assert_close(
        to_dense_adj(diffused.edge_index, edge_attr=diffused.edge_weight)[0], expected / expected.sum(0)
    )


def test_batches_take_their_part_of_one_diffusion():
    whole = Trainer(molecules(), method="MVGRL", batch_size=8, **SMALL).graph
    part, *_ = whole.select(torch.tensor([7, 2, 20]))
    again = diffusion.diffuse(part)
    assert_close((part.diffused.edge_index, part.diffused.edge_weight), (again.edge_index, again.edge_weight))


def test_a_graph_too_large_to_diffuse_trains_on_subgraphs(monkeypatch):
    monkeypatch.setattr(diffusion, "MAX_NODES", 100)
    with pytest.raises(ValueError, match="up to 100 nodes, got 120; train on subgraphs with fanout"):
        Trainer(communities(), method="MVGRL", **SMALL)
    trainer = Trainer(communities(), method="MVGRL", fanout=(2,), batch_size=30, **SMALL | {"epochs": 1})
    assert trainer.fit(progress=False).embed().isfinite().all()


@pytest.mark.parametrize("density", [1.0, 0.05])
def test_adaptive_masks_spare_what_matters(density):
    graph = to_graph(communities(900, features=400, density=density))
    scores = (torch.arange(900) < 450).float()
    graph.x[:450, 200:] = 0  # so the later columns serve only unimportant nodes
    view = draw(graph, "adaptive", scores, edge_drop=0.3, feature_drop=0.3)
    assert view.edge_mask[scores[graph.edge_index].all(0)].all()
    assert view.edge_mask.float().mean() == pytest.approx(0.7, abs=0.03)
    kept = view.dense_x().any(0).float()
    assert kept[:200].mean() > kept[200:].mean() + 0.3


@pytest.mark.parametrize("density", [1.0, 0.05])
def test_hidden_nodes_lose_all_their_features(density):
    graph = to_graph(communities(900, features=200, density=density))
    view = draw(graph, "hide-nodes", node_drop=0.3)
    assert view.hidden_nodes.float().mean() == pytest.approx(0.3, abs=0.06)
    assert_close(view.dense_x(), graph.x * ~view.hidden_nodes[:, None])
    assert_close(
        view.with_shuffled_rows().dense_x().sum(1).sort().values, view.dense_x().sum(1).sort().values
    )


@pytest.mark.parametrize("kind", VIEWS)
@pytest.mark.parametrize("data", [triangle(), molecules(features=False)], ids=["triangle", "featureless"])
def test_every_kind_trains(kind, data):
    assert Trainer(data, view2=kind, **SMALL).fit(progress=False).embed().isfinite().all()


@pytest.mark.parametrize("name", ["Cora", "Photo"])
def test_gca_drops_the_share_of_edges_that_was_asked_for(name, data_root):
    graph = to_graph(load_dataset(name, data_root)[0])
    scores = GUIDES["degree"](graph, None, None)
    kept = draw(graph, "adaptive", scores, edge_drop=0.4).edge_mask
    assert 1 - kept.float().mean() == pytest.approx(0.4, abs=0.02)
    assert is_undirected(graph.edge_index[:, kept])
