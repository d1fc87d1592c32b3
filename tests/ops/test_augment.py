"""GuidedAugment on PyG objects."""

import numpy as np
import pytest
import torch
from helpers import INF, assert_same, random_edges
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, TemporalData
from torch_geometric.datasets import Planetoid
from torch_geometric.utils import is_undirected

import engage_ops
from engage_ops import GuidedAugment, reference


def graph(nodes, edges):
    """Each edge's attributes repeat its ends, so that a mismatch shows."""
    edge_index = random_edges(nodes, edges)
    return Data(
        x=torch.rand(nodes, 6).half() + 1,
        edge_index=edge_index,
        edge_attr=edge_index.T.float(),
        edge_weight=edge_index[0].float(),
        y=torch.tensor([nodes]),
    )


def assert_attributes_follow_edges(view):
    assert_same(view.edge_attr, view.edge_index.T.float())
    assert_same(view.edge_weight, view.edge_index[0].float())


def test_views_of_one_graph(device):
    data, z = graph(40, 300).to(device), torch.randn(40, 8, device=device)
    before = data.clone()
    views = GuidedAugment(0.5, -0.5, 3)(data, z, seed=4)
    expected = reference.guided_views(z, reference.knn(z, 3), data.x, data.edge_index, 0.5, -0.5, seed=4)
    for view, mask, x in zip(views, expected[:2], expected[2:4], strict=True):
        assert type(view) is Data
        assert_same((view.edge_index, view.x), (data.edge_index[:, mask], x))
        assert_attributes_follow_edges(view)
        assert view.y is data.y
    assert_same(data.to_dict(), before.to_dict())


@pytest.mark.parametrize("per_graph", [False, True])
def test_a_batch_gets_graph_level_scores_and_comes_apart_again(device, per_graph):
    batch = Batch.from_data_list([graph(*size) for size in [(9, 40), (4, 0), (1, 1), (20, 90), (5, 9)]]).to(
        device
    )
    z, augment = torch.randn(39, 8, device=device), GuidedAugment(k=2, per_graph=per_graph)
    views = augment(batch, z, seed=1)
    from_scores = augment(batch, scores=engage_ops.sam(z, 2, ptr=batch.ptr), seed=1)
    for view, other in zip(views, from_scores, strict=True):
        assert type(view) is type(batch)
        assert_same(view.to_dict(), other.to_dict())
        parts = view.to_data_list()
        assert sum(part.num_edges for part in parts) == view.num_edges < batch.num_edges
        for part in parts:
            assert part.validate()
            assert_attributes_follow_edges(part)
    assert batch[3].num_edges == 90


@pytest.mark.parametrize("edges", [0, 1, 2, 3, 4])
def test_counts_that_equal_the_edge_count_by_chance(edges):
    """Two labels, three offsets and four nodes; one graph has no edges, the other one node."""
    batch = Batch.from_data_list([graph(3, 0), graph(1, edges)])
    batch.node_label = torch.arange(4)
    for view in GuidedAugment(INF)(batch, torch.randn(4, 2)):
        assert all(view[key] is batch[key] for key in ("y", "ptr", "batch", "node_label"))
        assert (view.edge_index == 3).all()
        assert len(view.edge_attr) == view.num_edges


def test_other_kinds_of_attribute():
    data = graph(10, 30)
    data.edge_name = [f"from {source}" for source in data.edge_index[0].tolist()]
    data.distance = np.array(data.edge_index[1].tolist())
    data.edge_label_index, data.edge_label = random_edges(10, 30), torch.ones(30)
    data.edge_index = EdgeIndex(data.edge_index)
    view, _ = GuidedAugment()(data, torch.randn(10, 2))
    assert view.edge_name == [f"from {source}" for source in view.edge_index[0].tolist()]
    assert view.distance.tolist() == view.edge_index[1].tolist()
    assert view.edge_label is data.edge_label
    assert view.edge_label_index is data.edge_label_index

    del data.edge_label_index  # now the labels are those of the graph's own edges
    view, _ = GuidedAugment()(data, torch.randn(10, 2))
    assert len(view.edge_label) == view.num_edges < 30


def test_without_features_and_with_one_number_per_node():
    data = Data(edge_index=random_edges(8, 30), num_nodes=9)
    for view in GuidedAugment()(data, torch.randn(9, 3)):
        assert (view.x, view.num_nodes) == (None, 9)
    data.x = torch.arange(1, 10)
    view1, view2 = GuidedAugment(lambda_f=INF)(data, torch.randn(9, 3))
    assert_same(view1.x + view2.x, data.x)


@pytest.mark.parametrize("drop_rate", [0, 0.1, 1])
def test_a_constant_score_is_a_keep_rate(drop_rate):
    data = graph(3000, 20000)
    view, _ = GuidedAugment(INF, INF)(data, scores=torch.full((3000,), 1.0 - drop_rate))
    tolerance = 0.01 if 0 < drop_rate < 1 else 0
    assert 1 - view.num_edges / data.num_edges == pytest.approx(drop_rate, abs=tolerance)
    assert (view.x == 0).float().mean() == pytest.approx(drop_rate, abs=tolerance)


def test_misuse():
    data, z = graph(5, 9), torch.randn(5, 2)
    with pytest.raises(TypeError, match="either z or scores=, got neither"):
        GuidedAugment()(data)
    with pytest.raises(TypeError, match="either z or scores=, got both"):
        GuidedAugment()(data, z, scores=torch.rand(5))
    with pytest.raises(ValueError, match=r"z must have one row per node, 5, got \[2, 2\]"):
        GuidedAugment()(data, z[:2])
    with pytest.raises(TypeError, match="PyG Data, HeteroData or Batch, got dict"):
        GuidedAugment()(data.to_dict(), z)
    with pytest.raises(TypeError, match="got TemporalData"):
        GuidedAugment()(TemporalData(*data.edge_index), z)
    with pytest.raises(ValueError, match="must have an edge_index"):
        GuidedAugment()(Data(x=z), z)


@pytest.mark.parametrize("module", [engage_ops, reference])
def test_every_call_with_its_defaults_on_a_triangle(device, module):
    edges = torch.tensor([[0, 1, 1, 2, 2, 0], [1, 0, 2, 1, 0, 2]], device=device)
    x, z = torch.rand(2, 3, 4, device=device)
    neighbors = module.knn(z, 4)
    scores = module.sam_scores(z, neighbors)
    torch.testing.assert_close(module.rescale(scores), engage_ops.sam(z))
    masks = module.guided_edge_mask(scores, edges)
    assert all(map(is_undirected, module.select_edges(edges, *masks)))
    assert torch.logical_or(*module.guided_feature_mask(scores, 4)).all()
    assert_same(torch.maximum(*module.guided_features(scores, x)), x)
    assert_same(module.guided_views(z, neighbors, x, edges)[4], scores)
    assert module.info_nce(x, z) > 0
    assert all(view.validate() for view in GuidedAugment()(Data(x, edges), z))


def test_cora_stays_undirected_and_no_edge_is_lost(data_root):
    data = Planetoid(data_root, "Cora")[0]
    view1, view2 = GuidedAugment(1.0)(data, data.x @ torch.randn(1433, 32))
    assert view1.is_undirected()
    assert view2.is_undirected()
    assert_same(
        torch.cat([view1.edge_index, view2.edge_index], dim=1).unique(dim=1), data.edge_index.unique(dim=1)
    )
