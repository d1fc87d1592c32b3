"""Views, guides and batches."""

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import is_undirected
from train_samples import communities, molecules

import engage_ops
from engage_ops.train import Settings
from engage_ops.train.config.parts import GUIDES
from engage_ops.train.data.batches import make_batches
from engage_ops.train.data.inputs import to_graph
from engage_ops.train.views.draw import draw_views


@pytest.mark.parametrize("density", [1.0, 0.02])
@pytest.mark.parametrize("rate", [0, 0.1, 1])
def test_a_drop_rate_is_the_share_that_is_dropped(rate, density):
    graph = to_graph(communities(600, 2000, density))
    views = draw_views(graph, None, Settings(edge_drop=rate, feature_drop=rate))
    tolerance = 0.03 if 0 < rate < 1 else 0
    for view in views:
        assert 1 - view.edge_mask.double().mean() == pytest.approx(rate, abs=tolerance)
        assert 1 - view.dense_x().count_nonzero() / graph.x.count_nonzero() == pytest.approx(
            rate, abs=tolerance
        )
        assert is_undirected(graph.edge_index[:, view.edge_mask], num_nodes=600)
    assert torch.equal(views[0].edge_mask, views[1].edge_mask) == (rate in (0, 1))


def test_a_single_feature_is_never_dropped_everywhere():
    graph = to_graph(Batch.from_data_list(molecules(features=False)))
    for _ in range(10):
        assert all(0.3 < view.x.mean() < 0.9 for view in draw_views(graph, None, Settings()))


def test_sparse_features_follow_the_guided_rule():
    graph = to_graph(communities(600, 2000, 0.02))
    scores = torch.tensor([0.25, 0.9]).repeat(300)
    x1, x2 = (view.dense_x() for view in draw_views(graph, scores, Settings(lambda_f=0)))
    assert torch.equal(x1[1::2], graph.x[1::2]) and torch.equal(x2[1::2], graph.x[1::2])
    assert torch.equal(x1[::2] + x2[::2], graph.x[::2])
    assert x1[::2].count_nonzero() / graph.x[::2].count_nonzero() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(("per_graph", "protected"), [(False, [0, 0, 1, 1]), (True, [0, 1, 0, 1])])
def test_thresholds_per_batch_or_per_graph(per_graph, protected):
    pair = Data(torch.ones(2, 3), torch.tensor([[0, 1], [1, 0]]))
    graph = to_graph(Batch.from_data_list([pair, pair]))
    view1, view2 = draw_views(graph, torch.tensor([0.1, 0.2, 0.8, 0.9]), Settings(per_graph=per_graph))
    assert (view1.x * view2.x).mean(1).tolist() == protected


def test_guides():
    graph, z, settings = to_graph(communities()), torch.rand(120, 8), Settings(k=3)
    scores = {name: guide(graph, lambda: z, settings) for name, guide in GUIDES.items()}
    assert torch.equal(scores["sam"], engage_ops.sam(z, 3))
    assert torch.equal(scores["heatmap"], engage_ops.sam(z, 0))
    assert torch.equal(scores["shuffled"].sort().values, scores["sam"].sort().values)
    assert not torch.equal(scores["shuffled"], scores["sam"])
    assert scores["random"] is None


def test_selected_graphs_equal_pyg_batches():
    graphs = [
        *molecules(),
        Data(torch.ones(1, 5), torch.empty(2, 0).long(), y=torch.tensor([0]), num_nodes=1),
    ]
    for graph in graphs:
        graph.edge_attr = torch.randn(graph.num_edges, 2)
    whole, chosen = to_graph(Batch.from_data_list(graphs)), [7, 24, 0, 13]
    part, nodes, edges = whole.select(torch.tensor(chosen))
    expected = Batch.from_data_list([graphs[index] for index in chosen])
    for name in ("x", "edge_index", "edge_attr", "ptr", "batch"):
        assert torch.equal(getattr(part, name), expected[name])
    assert torch.equal(whole.x[nodes], part.x) and torch.equal(whole.edge_attr[edges], part.edge_attr)


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("size", [2, 8, 24])
def test_an_epoch_has_each_graph_once_and_no_batch_of_one(size, windows):
    graph = to_graph(Batch.from_data_list(molecules(25)))
    source = make_batches(graph, Settings(batch_size=size), graph.x.device, None)
    source.windows = windows
    batches = list(map(source.batch, source.epoch(torch.Generator())))
    assert torch.cat([batch.node_ids for batch in batches]).sort().values.tolist() == [
        *range(graph.num_nodes)
    ]
    assert all(2 <= batch.graph.num_items <= max(size, 3) for batch in batches)
