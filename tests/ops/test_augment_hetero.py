"""GuidedAugment on HeteroData."""

import pytest
import torch
from helpers import INF, assert_same
from torch_geometric.data import Batch, HeteroData
from torch_geometric.transforms import ToUndirected

import engage_ops
from engage_ops import GuidedAugment, reference

BUYS, BOUGHT = ("user", "buys", "item"), ("item", "rev_buys", "user")
KNOWS = ("user", "knows", "user")


def shop(users=30, items=20, edges=100):
    data = HeteroData()
    data["user"].x, data["item"].x = torch.rand(users, 6) + 1, torch.rand(items, 6) + 1
    data[BUYS].edge_index = torch.stack([torch.randint(users, (edges,)), torch.randint(items, (edges,))])
    data[BUYS].price = data[BUYS].edge_index[1].float()
    data[KNOWS].edge_index = torch.randint(users, (2, edges))
    return ToUndirected()(data)


def embeddings(data):
    return {name: torch.randn(store.num_nodes, 5, device=store.x.device) for name, store in data.node_items()}


def assert_consistent(view):
    assert view.validate()
    assert view[KNOWS].is_undirected()
    assert_same(view[BUYS].edge_index.unique(dim=1), view[BOUGHT].edge_index.flip(0).unique(dim=1))
    assert_same(view[BUYS].price, view[BUYS].edge_index[1].float())


def test_edges_are_masked_as_those_of_the_homogeneous_graph(device):
    data = shop().to(device)
    before, z = data.clone(), embeddings(data)
    scores = {name: engage_ops.sam(rows, 3) for name, rows in z.items()}
    augment = GuidedAugment(0.5, -0.5, 3)
    edges = data.to_homogeneous(edge_attrs=[]).edge_index
    masks = reference.guided_edge_mask(torch.cat(list(scores.values())), edges, 0.5, seed=4)
    for view, other, mask in zip(
        augment(data, z, seed=4), augment(data, scores=scores, seed=4), masks, strict=True
    ):
        assert type(view) is HeteroData
        assert_consistent(view)
        assert_same(view.to_dict(), other.to_dict())
        assert_same(view.to_homogeneous(edge_attrs=[]).edge_index, edges[:, mask])
    assert_same(
        augment(data, z, seed=4)[0]["user"].x,
        reference.guided_features(scores["user"], data["user"].x, -0.5, seed=4)[0],
    )
    assert_same(data.to_dict(), before.to_dict())


def test_a_reverse_type_shares_its_draws_under_any_name_and_in_any_order():
    data = shop()
    data["item", "sold_to", "user"].edge_index = data[BOUGHT].edge_index[:, torch.randperm(100)]
    for view in GuidedAugment(INF)(data, embeddings(data)):
        assert view[BUYS].num_edges < 100
        assert_same(view["sold_to"].edge_index.unique(dim=1), view[BUYS].edge_index.flip(0).unique(dim=1))


def test_each_node_type_draws_its_own_features():
    data = shop(20, 20)
    first, second = GuidedAugment(INF, INF)(
        data, scores=dict.fromkeys(data.node_types, torch.full((20,), 0.5))
    )
    assert not (first["user"].x == 0).equal(first["item"].x == 0)
    assert_same({name: first[name].x + second[name].x for name in data.node_types}, data.x_dict)


@pytest.mark.parametrize("per_graph", [False, True])
def test_a_batch_comes_apart_again(device, per_graph):
    batch = Batch.from_data_list([shop(), shop(3, 2, 0), shop(9, 14, 40)]).to(device)
    for view in GuidedAugment(k=1, per_graph=per_graph)(batch, embeddings(batch)):
        parts = view.to_data_list()
        assert sum(part.num_edges for part in parts) == view.num_edges < batch.num_edges
        for part in (parts[0], parts[2]):
            assert_consistent(part)
    assert batch[0].num_edges > 200


def test_thresholds_per_graph():
    batch = Batch.from_data_list([shop(), shop()])
    scores = {
        name: (torch.rand(store.num_nodes) + 9 * store.batch) / 10 for name, store in batch.node_items()
    }

    def protected(per_graph):
        first, second = GuidedAugment(per_graph=per_graph)(batch, scores=scores)
        return [first[i].num_edges + second[i].num_edges - batch[i].num_edges for i in range(2)]

    assert protected(False) == [0, batch[1].num_edges]
    assert all(0.3 < count / batch[0].num_edges < 0.7 for count in protected(True))


def test_what_a_loader_attaches_and_types_without_features():
    data = shop()
    z = embeddings(data)
    del data["item"].x
    data["item"].num_nodes, data["tag"].num_nodes = 20, 3
    data[BUYS].update(
        {"e_id": torch.arange(100), "input_id": torch.arange(100), "num_sampled_edges": [0, 100]}
    )
    data[BUYS].edge_label_index, data[BUYS].edge_label = data[BUYS].edge_index, torch.ones(100)
    for view in GuidedAugment(INF)(data, z):
        assert "x" not in view["item"]
        assert_same(data[BUYS].edge_index[:, view[BUYS].e_id], view[BUYS].edge_index)
        assert view[BUYS].num_sampled_edges == [0, view[BUYS].num_edges]
        assert all(
            view[BUYS][key] is data[BUYS][key] for key in ("input_id", "edge_label", "edge_label_index")
        )


def test_misuse():
    data = shop()
    z = embeddings(data)
    with pytest.raises(TypeError, match="z must be a dict by node type, got Tensor"):
        GuidedAugment()(data, z["user"])
    with pytest.raises(TypeError, match="z must be a tensor, got dict"):
        GuidedAugment()(data.to_homogeneous(), z)
    with pytest.raises(ValueError, match=r"got none for \['item'\]"):
        GuidedAugment()(data, {"user": z["user"]})
    with pytest.raises(ValueError, match=r"z\['item'\] must have one row per node, 20"):
        GuidedAugment()(data, z | {"item": z["user"]})
    data[BUYS].edge_index[0, 0] = 30  # would be the first item
    with pytest.raises(ValueError, match=r"buys.* must hold sources below 30"):
        GuidedAugment()(data, z)
