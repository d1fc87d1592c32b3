"""After GuidedAugment, what PyG's loaders and transforms attach agrees with the view."""

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from helpers import INF, assert_same, offsets, random_edges
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_adj, to_undirected, trim_to_layer

from engage_ops import GuidedAugment

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def graph(nodes, edges):
    edge_index = random_edges(nodes, edges)
    return Data(torch.rand(nodes, 3), edge_index, edge_index.T.float())


def halves(data):
    views = GuidedAugment(INF, INF)(data, scores=torch.full((data.num_nodes,), 0.5), seed=1)
    assert all(0 < view.edge_index.size(1) < data.edge_index.size(1) for view in views)
    return views


@pytest.mark.parametrize("nodes", [20, 30])
def test_a_sampled_batch(nodes):
    data = graph(nodes, 30)
    data.e_id = torch.arange(30)
    whole = ["n_id", "input_id", "seed_time", "src_index", "dst_pos_index", "dst_neg_index", "root_n_id"]
    for key in [*whole, "edge_label", "edge_label_time"]:
        data[key] = torch.arange(30)
    data.edge_label_index = random_edges(nodes, 30)
    for view in halves(data):
        assert_same(data.edge_index[:, view.e_id], view.edge_index)
        assert all(
            view[key] is data[key] for key in [*whole, "edge_label", "edge_label_time", "edge_label_index"]
        )


@pytest.mark.parametrize("kind", [list, torch.tensor])
def test_hops_count_the_views_edges(kind):
    hops = [
        torch.stack([torch.arange(2, 12), torch.arange(10) % 2]),
        torch.stack([torch.arange(12, 32), torch.arange(20) % 10 + 2]),
    ]
    data = Data(
        torch.rand(32, 3),
        torch.cat(hops, dim=1),
        num_sampled_nodes=[2, 10, 20],
        num_sampled_edges=kind([10, 20]),
    )
    for view in halves(data):
        inner = view.edge_index[:, view.edge_index[1] < 2]
        assert type(view.num_sampled_edges) is type(data.num_sampled_edges)
        assert list(view.num_sampled_edges) == [inner.size(1), view.num_edges - inner.size(1)]
        assert_same(
            trim_to_layer(1, view.num_sampled_nodes, view.num_sampled_edges, view.x, view.edge_index)[1],
            inner,
        )
    assert list(data.num_sampled_edges) == [10, 20]


def test_as_many_hops_as_edges_and_a_stored_count():
    data = Data(torch.rand(3, 1), torch.tensor([[1, 2], [0, 1]]), num_sampled_edges=[1, 1], num_edges=2)
    none, both = GuidedAugment(INF)(data, scores=torch.zeros(3))
    assert (none.num_sampled_edges, none["num_edges"]) == ([0, 0], 0)
    assert (both.num_sampled_edges, both["num_edges"]) == ([1, 1], 2)


@pytest.mark.parametrize("split_labels", [False, True])
def test_link_labels_that_number_as_many_as_the_edges(split_labels):
    split = T.RandomLinkSplit(
        0, 0, key="y2", split_labels=split_labels, add_negative_train_samples=split_labels
    )
    data = split(graph(20, 40))[0]
    labels = [key for key in data.to_dict() if "y2" in key]
    assert all(data[key].size(-1) == data.num_edges for key in labels)
    for view in halves(data):
        assert all(view[key] is data[key] for key in labels)


def test_a_second_graph_stays_whole_and_another_numbering_follows():
    data = graph(10, 30)
    data.edge_index_t, data.edge_attr_t = random_edges(10, 30), torch.rand(30)
    data.global_edge_index = data.edge_index + 100
    for view in halves(data):
        assert view.edge_index_t is data.edge_index_t
        assert view.edge_attr_t is data.edge_attr_t
        assert_same(view.global_edge_index, view.edge_index + 100)
        assert_same(view.edge_attr, view.edge_index.T.float())


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_adjacency_beside_the_edges(layout):
    data = Data(torch.rand(12, 2), random_edges(12, 60).unique(dim=1))
    data.edge_weight = torch.rand(data.num_edges)
    data = T.ToSparseTensor(remove_edge_index=False, layout=layout)(data)
    data.adj = data.adj_t.to_dense().T
    for view in halves(data):
        expected = to_dense_adj(view.edge_index, edge_attr=view.edge_weight, max_num_nodes=12)[0]
        assert view.adj_t.layout == layout
        assert_same((view.adj_t.to_dense().T, view.adj), (expected, expected))


@pytest.mark.parametrize("change", ["shuffle", "self-loops"])
def test_a_batch_with_edges_in_any_order_comes_apart(device, change):
    batch = Batch.from_data_list([graph(9, 40), graph(4, 0), graph(20, 90)]).to(device)
    if change == "self-loops":
        batch = T.AddSelfLoops(attr="edge_attr")(batch)
    else:
        batch.edge_index = batch.edge_index[:, torch.randperm(130)]
    batch.edge_attr = batch.edge_index.T.float()
    batch.edge_weight = batch.edge_index[0].float()  # unknown to the batch's slices
    views = halves(batch)
    assert sum(view.num_edges for view in views) == batch.num_edges
    for view in views:
        assert_same(view.edge_weight, view.edge_index[0].float())
        parts = view.to_data_list()
        assert sum(part.num_edges for part in parts) == view.num_edges
        for part, first in zip(parts, batch.ptr, strict=False):
            assert part.validate()
            assert_same(part.edge_attr, (part.edge_index.T + first).float())


@pytest.mark.filterwarnings("ignore:Unable to accurately infer")
def test_a_batch_of_bare_edges_comes_apart():
    edges = to_undirected(torch.combinations(torch.arange(6)).T)
    batch = Batch.from_data_list([Data(edge_index=edges)] * 2)
    for view in GuidedAugment(INF)(batch, scores=torch.full((12,), 0.5)):
        first, second = view.to_data_list()
        assert_same(torch.cat([first.edge_index, second.edge_index + 6], dim=1), view.edge_index)
        assert max(first.edge_index.max(), second.edge_index.max()) < 6


def test_follow_batch_and_attributes_that_are_no_tensors():
    graphs = [graph(9, 20), graph(21, 10)]
    for data in graphs:
        data.edge_name, data.edge_source = data.edge_index[1].tolist(), np.array(data.edge_index[0].tolist())
        data.length, data.charge = data.edge_index[0].float(), torch.rand(data.num_nodes)
    batch = Batch.from_data_list(graphs, follow_batch=["edge_attr", "x"])
    for view in halves(batch):
        assert all(view[key] is batch[key] for key in ("x_batch", "x_ptr", "charge"))
        assert_same(view.edge_attr_batch, view.batch[view.edge_index[0]])
        assert_same(view.edge_attr_ptr, offsets(view.edge_attr_batch.bincount().tolist()))
        for part in view.to_data_list():
            assert [part.edge_source.tolist(), part.edge_name] == part.edge_index.tolist()
            assert_same(part.length, part.edge_index[0].float())


def test_rooted_subgraphs_lose_the_same_edges():
    graphs = [T.RootedEgoNets(1)(graph(nodes, 25)) for nodes in (8, 11)]
    for view in halves(Batch.from_data_list(graphs)):
        for part in (view, *view.to_data_list()):
            assert_same(part.n_id[part.sub_edge_index], part.edge_index[:, part.e_id])
            assert_same(part.e_sub_batch, part.n_sub_batch[part.sub_edge_index[0]])


@pytest.mark.parametrize(
    "transform",
    [T.VirtualNode(), T.GCNNorm(), T.Pad(15, 50, add_pad_mask=True), T.Distance(), T.LocalDegreeProfile()],
)
def test_transforms_that_add_attributes(transform):
    data = graph(10, 30)
    data.pos, data.edge_attr = torch.rand(10, 2), None
    data = transform(data)
    data.e_id = torch.arange(data.num_edges)
    for view in halves(data):
        expected = data.edge_subgraph(view.e_id)
        expected.x = view.x
        assert_same(view.to_dict(), expected.to_dict())


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
@pytest.mark.parametrize("per_graph", [False, True])
def test_sparse_features_get_the_views_of_dense_ones(backend, layout, per_graph):
    dense = Batch.from_data_list([graph(9, 20), graph(21, 10)]).to(backend)
    dense.x = torch.randn(30, 7, device=backend).relu()
    sparse, z = dense.clone(), torch.randn(30, 4, device=backend)
    sparse.x = dense.x.to_sparse(layout=layout)
    augment = GuidedAugment(k=1, per_graph=per_graph)
    for view, expected in zip(augment(sparse, z, seed=2), augment(dense, z, seed=2), strict=True):
        assert view.x.layout == layout
        assert_same((view.x.to_dense(), view.edge_index), (expected.x, expected.edge_index))


def test_sparse_features_are_never_made_dense_and_pass_gradients():
    values, indices = (
        torch.ones(50, requires_grad=True),
        torch.stack([torch.arange(50), torch.arange(50) << 30]),
    )
    data = Data(
        torch.sparse_coo_tensor(indices, values, (50, 2**40), check_invariants=True), random_edges(50, 20)
    )
    first, second = halves(data)
    assert 10 < first.x._nnz() == 50 - second.x._nnz() < 40
    torch.sparse.sum(first.x).backward()
    assert_same(values.grad.nonzero()[:, 0], first.x.indices()[0])


def test_sparse_edge_attributes():
    data = graph(10, 30)
    data.edge_attr = data.edge_attr.to_sparse_csr()
    for view in halves(data):
        assert_same(view.edge_attr.to_dense(), view.edge_index.T.float())


def test_a_default_dtype_of_float64(request):
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    batch = Batch.from_data_list([graph(9, 20), graph(21, 10)])
    for view in (*GuidedAugment(per_graph=True)(batch, torch.randn(30, 4)), *halves(batch)):
        assert view.x.dtype == torch.float64
        assert_same(view.edge_attr.size(0), view.num_edges)
